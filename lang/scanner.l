/* Splits checked UTF-8 into tokens. Tokens have a place and no value; indentation.c gives meaning to line ends. */

%option reentrant prefix="scanner_" extra-type="struct parser *"
%option 8bit batch never-interactive nodefault noinput nounput nounistd noyywrap warn
%option noyyalloc noyyrealloc noyyfree

%{
#include "lang/grammar.h"
#include "lang/unicode.h"

#define YY_DECL int scanner_next(yyscan_t yyscanner)
#define YY_USER_ACTION yyextra->lexeme.start = yyextra->lexeme.end, yyextra->lexeme.end += (uint32_t)yyleng;
#define FAIL(...) diag_fail(yyextra->diag, yyextra->lexeme, __VA_ARGS__)
#define QUOTED span_quote(yyextra->arena, yyextra->lexeme)

/* The default handler exits. Scanning a buffer in memory, with allocation that unwinds, never comes here. */
#define YY_FATAL_ERROR(message) arena_unwind(yyget_extra(yyscanner)->arena, UNWIND_NO_MEMORY)
__attribute__((unused)) static void yy_fatal_error(const char *message, yyscan_t yyscanner);
%}

LETTER    [A-Za-z_\x80-\xff]
DIGITS    [0-9](_?[0-9])*
INTEGER   {DIGITS}|0[xX](_?[0-9a-fA-F])+|0[oO](_?[0-7])+|0[bB](_?[01])+
EXPONENT  [eE][-+]?{DIGITS}
FLOAT     ({DIGITS}?\.{DIGITS}|{DIGITS}\.){EXPONENT}?|{DIGITS}{EXPONENT}
PREFIX    ([rRuUfF]|[rR][fF]|[fF][rR])?
ESCAPE    \\(.|\n)

%%

[ \t\f]+|#.*|\\\n ;
\n                return TOKEN_NEWLINE;

and       return TOKEN_AND;
as        return TOKEN_AS;
assert    return TOKEN_ASSERT;
break     return TOKEN_BREAK;
continue  return TOKEN_CONTINUE;
def       return TOKEN_DEF;
elif      return TOKEN_ELIF;
else      return TOKEN_ELSE;
False     return TOKEN_FALSE;
for       return TOKEN_FOR;
from      return TOKEN_FROM;
if        return TOKEN_IF;
import    return TOKEN_IMPORT;
in        return TOKEN_IN;
is        return TOKEN_IS;
lambda    return TOKEN_LAMBDA;
None      return TOKEN_NONE;
not       return TOKEN_NOT;
or        return TOKEN_OR;
pass      return TOKEN_PASS;
raise     return TOKEN_RAISE;
return    return TOKEN_RETURN;
True      return TOKEN_TRUE;
while     return TOKEN_WHILE;
with      return TOKEN_WITH;
yield     return TOKEN_YIELD;

enum      return TOKEN_ENUM;
extern    return TOKEN_EXTERN;
host      return TOKEN_HOST;
kernel    return TOKEN_KERNEL;
struct    return TOKEN_STRUCT;

async|await|class|del|except|finally|global|nonlocal|try return TOKEN_RESERVED;

{LETTER}({LETTER}|[0-9])* {
    check_name(yyextra->diag, yyextra->lexeme);
    return TOKEN_NAME;
}

{INTEGER}                 return TOKEN_INTEGER;
{FLOAT}                   return TOKEN_FLOAT;
({FLOAT}|{DIGITS})[jJ]    return TOKEN_IMAGINARY;
({FLOAT}|{DIGITS})[fFuUlL]+ {
    FAIL("invalid number '%s': there are no suffixes; to give a type, write float32(1.5) or int64(1)", QUOTED);
}
({FLOAT}|{DIGITS})[A-Za-z_][A-Za-z_0-9]* FAIL("invalid number '%s'", QUOTED);

{PREFIX}\"([^"\\\n]|{ESCAPE})*\"                  |
{PREFIX}'([^'\\\n]|{ESCAPE})*'                    |
{PREFIX}\"{3}(\"{0,2}([^"\\]|{ESCAPE}))*\"{3}     |
{PREFIX}'{3}('{0,2}([^'\\]|{ESCAPE}))*'{3}        return TOKEN_STRING;
{PREFIX}(\"{3}|'{3})      FAIL("unterminated string: the closing triple quote is missing");
{PREFIX}\"[^"\n]*\xE2\x80[\x9C\x9D]   |
{PREFIX}'[^'\n]*\xE2\x80[\x98\x99]    FAIL("unterminated string: a curly quote cannot close it; write a plain %c", yytext[strcspn(yytext, "\"'")]);
{PREFIX}["']              FAIL("unterminated string: the closing quote is missing from this line");
([bB][rR]?|[rR][bB])["']  FAIL("there are no bytes literals; leave out the 'b'");

"**"   return TOKEN_POW;
"//"   return TOKEN_FLOORDIV;
"<<"   return TOKEN_SHL;
">>"   return TOKEN_SHR;
"<="   return TOKEN_LE;
">="   return TOKEN_GE;
"=="   return TOKEN_EQ;
"!="   return TOKEN_NE;
"->"   return TOKEN_ARROW;
"..."  return TOKEN_ELLIPSIS;
([-+*/%@&|^]|"**"|"//"|"<<"|">>")=  return TOKEN_AUGMENTED;
[-+*/%@&|^~<>=.,:;()\[\]]           return yytext[0];

":="|"&&"|"||"|"<>"|"==="|"!=="|. fail_stray_character(yyextra);

<<EOF>> {
    yyextra->lexeme.start = yyextra->lexeme.end;
    return TOKEN_YYEOF;
}

%%

void *yyalloc(size_t size, yyscan_t yyscanner)
{
    return arena_alloc(yyget_extra(yyscanner)->arena, size, 1);
}

/* Flex grows only its stack of buffers and the buffer of a file, and this scanner uses neither. */
void *yyrealloc(void *old, size_t size, yyscan_t yyscanner)
{
    (void)old;
    (void)size;
    YY_FATAL_ERROR("");
}

void yyfree(void *memory, yyscan_t yyscanner)
{
    (void)memory;
    (void)yyscanner;
}

void scanner_open(struct parser *p, struct span span)
{
    p->lexeme = (struct span){ span.source, span.start, span.start };
    yylex_init_extra(p, &p->scanner);
    yy_scan_bytes(span.source->text + span.start, (int)(span.end - span.start), p->scanner);
}
