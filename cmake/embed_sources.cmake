# Writes OUTPUT, a C file that holds the text of FILES, which lie under ROOT. compiler/emit/c_library.h declares it.
set(rows "")
foreach(path IN LISTS FILES)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  file(RELATIVE_PATH path ${ROOT} ${path})
  string(REGEX REPLACE "^include/" "" included_as ${path})
  string(APPEND rows "    {\"${included_as}\", \"${escaped}\"},\n")
endforeach()
file(WRITE ${OUTPUT}
     "#include \"compiler/emit/c_library.h\"\n\nconst tn_c_file tn_c_files[] = {\n${rows}    {NULL, NULL}};\n")
