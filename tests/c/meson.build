cmocka = dependency('cmocka')
foreach name : ['buffer', 'capture', 'egress', 'text', 'units', 'value', 'wire']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [engine, cmocka]))
endforeach
