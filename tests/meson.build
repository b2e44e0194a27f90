test_dependencies = [dependency('check'), library_dependencies]
test_includes = [private_includes, include_directories('.')]

subdir('support')

# Each folder lists its programs in `test_programs`: FOLDER/NAME stands for FOLDER/NAME_test.c.
test_programs = []
subdir('core')

foreach program : test_programs
  name = program.replace('/', '-')
  test(
    name,
    executable(
      name,
      program + '_test.c',
      dependencies: test_dependencies,
      include_directories: test_includes,
      link_with: [test_support, internals],
    ),
    suite: program.split('/')[0],
    timeout: 300,
  )
endforeach
