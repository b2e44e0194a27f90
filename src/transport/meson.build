subdir('amqp')
subdir('memory')
