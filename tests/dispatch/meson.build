test_programs += ['dispatch/process']
