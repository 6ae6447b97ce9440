cmocka = dependency('cmocka')
foreach name : ['buffer', 'capture', 'text', 'units', 'value', 'wire']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [engine, cmocka]))
endforeach
