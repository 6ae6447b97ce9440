cmocka = dependency('cmocka')
foreach name : ['capture']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [engine, cmocka]))
endforeach
