test_programs += ['security/keys', 'security/kinds', 'security/roles', 'security/signing']
python_tests += ['security/command', 'security/signer']
test_helpers += executable('vault', 'vault.c', dependencies: warren)
test_programs += ['security/traced']
test_programs += ['security/ordered']
