" Syntax of tile kernels: Python's statements and expressions, with declarations of their own.
if exists('b:current_syntax')
  finish
endif

runtime! syntax/python.vim

syntax match tileDeclaration /^\%(kernel\|enum\|struct\)\ze\s\+\h/ nextgroup=tileName skipwhite
syntax match tileDeclaration /^\%(extern\|host\)\ze\s\+def\>/
syntax match tileName /\h\w*/ contained
syntax keyword tileType Array Constant DType ScalarInt64 IndexedWithInt64
syntax match tileType /\<\%(u\=int\%(8\|16\|32\|64\)\|float\%(16\|32\|64\|8_e4m3fn\|8_e5m2\|8_e8m0fnu\|8_e5m3fnu\|4_e2m1fn\)\)\>/
syntax match tileType /\<\%(bfloat16\|tfloat32\|bcomplex32\|complex\%(32\|64\|128\)\)\>/

highlight default link tileDeclaration Statement
highlight default link tileName Function
highlight default link tileType Type

let b:current_syntax = 'tile'
