typed_sources = []
typed_headers = []
foreach name : ['kinds', 'store', 'store_next']
  generated = custom_target(name, input: name + '.proto', kwargs: typed_code)
  typed_sources += generated
  typed_headers += generated[1]
endforeach

# For a program that links the core's internals.
typed_internals = declare_dependency(
  dependencies: protobuf_dependencies,
  include_directories: protobuf_includes,
  link_with: protobuf_internals,
)
typed_test_library = static_library(
  'typed-test-code',
  'stock_service.c',
  typed_sources,
  dependencies: [jansson, protobuf_c],
  include_directories: [public_includes, protobuf_includes],
)
typed_test_code = declare_dependency(
  dependencies: typed_internals,
  include_directories: include_directories('.'),
  link_whole: typed_test_library,
  sources: typed_headers,
)

foreach name : ['call', 'pubsub', 'stream', 'value']
  test(
    'typed-' + name,
    executable(
      'typed-' + name,
      name + '_test.c',
      dependencies: [test_dependencies, typed_test_code],
      include_directories: test_includes,
      link_with: [test_support, internals],
    ),
    suite: 'typed',
    timeout: 300,
  )
endforeach

foreach name : ['convert', 'peer']
  test_helpers += executable(
    name,
    name + '.c',
    typed_headers,
    dependencies: warren_protobuf,
    link_whole: typed_test_library,
  )
endforeach
python_tests += ['typed/describe', 'typed/generator', 'typed/input', 'typed/mapping', 'typed/pika']
