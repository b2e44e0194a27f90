# NAME stands for NAME_fuzz.c, which has seeds in seeds.py. scripts/fuzz builds them, with clang.
foreach name : ['frames', 'json', 'pack', 'traceparent', 'url']
  executable(
    name,
    name + '_fuzz.c',
    build_by_default: false,
    dependencies: library_dependencies,
    include_directories: test_includes,
    link_args: '-fsanitize=fuzzer',
    link_with: internals,
  )
endforeach
