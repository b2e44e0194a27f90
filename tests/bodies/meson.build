test_programs += ['bodies/compression', 'bodies/compressed_delivery', 'bodies/compressed_call']
test_programs += ['bodies/json', 'bodies/params']
python_tests += ['bodies/pika', 'bodies/python_json']
test_helpers += executable('reprint', 'reprint.c', dependencies: warren)
