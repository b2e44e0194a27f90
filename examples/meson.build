hello = executable('hello', 'hello.c', dependencies: warren)

subdir('shop')
