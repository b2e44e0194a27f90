test_programs += ['channel/backoff', 'channel/channel', 'channel/node', 'channel/pool', 'channel/state']
