foreach name : ['hello_world', 'work_queue', 'fanout', 'routing', 'topics', 'rpc']
  pattern_examples += executable(name, name + '.c', dependencies: warren)
endforeach
