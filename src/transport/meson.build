library_sources += files('address.c', 'address_query.c', 'login_file.c', 'tls.c', 'transport.c')
library_sources += files('broker_version.c')
subdir('amqp')
subdir('memory')
