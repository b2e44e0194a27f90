test_programs += ['calls/switchboard']
