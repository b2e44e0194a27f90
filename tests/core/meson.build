test_programs += ['core/alarm', 'core/clock', 'core/inbox', 'core/log', 'core/loop', 'core/message']
