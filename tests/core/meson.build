test_programs += ['core/block_cache']
test_programs += ['core/timer', 'core/clock', 'core/post_queue', 'core/log', 'core/loop', 'core/message']
python_tests += ['core/unload']
test_helpers += executable('unloader', 'unloader.c', dependencies: [dynamic_loader, threads])
foreach kind, library : {'shared': shared_warren, 'static': static_warren}
  test_helpers += shared_module(
    'plugin-' + kind,
    'plugin.c',
    dependencies: jansson,
    include_directories: public_includes,
    link_with: library,
  )
endforeach
