python_tests += ['interop/pika_client', 'interop/pika_service']
