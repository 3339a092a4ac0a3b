# Writes OUTPUT, with the RELEASE and a hash of the HEADERS that generated code includes. Comments
# and spacing do not count, and neither does stag.h, which only grows.
set(text "")
foreach(header IN LISTS HEADERS)
  file(READ ${header} content)
  string(REGEX REPLACE "//[^\n]*|[ \n]+" "" content "${content}")
  string(APPEND text "${content}")
endforeach()
string(SHA256 hash "${text}")
string(SUBSTRING ${hash} 0 16 hash)
file(WRITE ${OUTPUT} "#pragma once
#define STAG_RELEASE \"${RELEASE}\"
#define STAG_INTERFACE 0x${hash}u
")
