# Run by CPack on the staged files, to put them as Debian expects.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(RENAME ${share}/doc/tenon/LICENSE ${share}/doc/tenon/copyright)
file(CREATE_LINK copyright ${share}/doc/tenon/LICENSE SYMBOLIC)
execute_process(COMMAND gzip -9 --no-name --recursive ${share}/man COMMAND_ERROR_IS_FATAL ANY)
