test_programs += ['core/alarm', 'core/inbox', 'core/log', 'core/loop', 'core/message']
