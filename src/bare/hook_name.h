// A hook names an exported function, or else a function that is known only by a text that it uses.
#pragma once

#define HOOK_TEXT_MARK '"'

// Only a module that exports `function` is searched. If several hooks have this name, each gets
// another of the functions that use the text.
#define HOOK_NAME_BY_TEXT(function, text) #function "\"" text
