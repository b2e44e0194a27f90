test_programs += ['channel/channel', 'channel/node', 'channel/pool', 'channel/state']
