test_programs += ['endpoints/call', 'endpoints/close', 'endpoints/load']
