test_programs += ['core/block_cache']
test_programs += ['core/timer', 'core/clock', 'core/inbox', 'core/log', 'core/loop', 'core/message']
