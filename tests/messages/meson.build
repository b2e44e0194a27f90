test_programs += ['messages/building', 'messages/sending', 'messages/calls', 'messages/retries']
python_tests += ['messages/pika']
test_helpers += executable(
  'relay',
  'relay.c',
  dependencies: jansson,
  include_directories: public_includes,
  link_with: shared_warren,
)
