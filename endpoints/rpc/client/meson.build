library_sources += files(
  'answers.c',
  'answers_each.c',
  'call.c',
  'call_all.c',
  'call_cancel.c',
  'call_retry.c',
  'call_stream.c',
  'client.c',
  'deadlock.c',
  'discovery.c',
  'discovery_query.c',
)
