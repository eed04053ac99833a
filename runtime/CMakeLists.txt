# A module can depend only on those before it.
foreach(module base model abi ship net decoder pipeline redis compat/parser2 source replay monitoring client api)
  add_subdirectory(${module})
endforeach()
