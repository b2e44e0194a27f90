test_programs += ['core/alarm']
