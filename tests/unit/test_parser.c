/* The shape of the tree, written out as nested lists. */
#include "tests/unit/lang_support.h"

static struct text out;

static void show(const struct expr *expr);
static void show_block(struct stmt_list block);

static void show_after(const char *before, const struct expr *expr)
{
    text_add(&out, before);
    show(expr);
}

static void show_list(const char *head, struct expr_list list)
{
    text_add(&out, head);
    for (int i = 0; i < list.count; i++)
        show_after(" ", list.items[i]);
}

static void show_function(const struct ast_function *function)
{
    static const char *const marks[] = { "/", "", "*", "!" };
    text_printf(&out, "(%s", function->name);
    for (int i = 0; i < function->decorators.count; i++)
        show_after(" @", function->decorators.items[i]);
    for (int i = 0; i < function->parameter_count; i++) {
        const struct ast_parameter *parameter = &function->parameters[i];
        text_printf(&out, " %s%s", marks[parameter->passing], parameter->name);
        if (parameter->annotation)
            show_after(":", parameter->annotation);
        if (parameter->fallback)
            show_after("=", parameter->fallback);
    }
    if (function->returns)
        show_after(" -> ", function->returns);
    if (function->doc)
        text_printf(&out, " doc=%s", function->doc);
    show_block(function->body);
}

static void show_chain(const struct expr *expr)
{
    show_after("(", expr->chain.first);
    for (int i = 0; i < expr->chain.count; i++) {
        text_printf(&out, " %s", ast_operator_spelling(expr->chain.links[i].op));
        if (expr->kind != EXPR_UNARY)
            show_after(" ", expr->chain.links[i].operand);
    }
}

static void show_fstring(const struct expr *expr)
{
    text_add(&out, "(f");
    for (int i = 0; i < expr->fstring.count; i++) {
        const struct ast_piece *piece = &expr->fstring.pieces[i];
        if (piece->text)
            text_printf(&out, " <%s>", piece->text);
        else
            show_after(" ", piece->value);
        if (piece->format)
            text_printf(&out, ":%s", piece->format);
    }
}

static bool show_leaf(const struct expr *expr)
{
    if (!expr) {
        text_add(&out, "_");
    } else if (expr->kind == EXPR_NAME) {
        text_add(&out, expr->name);
    } else if (expr->kind == EXPR_INT) {
        text_add(&out, "#");
        for (int i = expr->integer.count - 1; i >= 0; i--)
            text_printf(&out, "%x%s", expr->integer.limbs[i], i ? "," : "");
    } else if (expr->kind == EXPR_FLOAT || expr->kind == EXPR_IMAGINARY) {
        text_printf(&out, "%g%s", expr->number, expr->kind == EXPR_FLOAT ? "f" : "j");
    } else if (expr->kind == EXPR_STRING) {
        text_printf(&out, "<%s>", expr->string);
    } else if (expr->kind == EXPR_BOOL) {
        text_add(&out, expr->truth ? "true" : "false");
    } else if (expr->kind == EXPR_NONE || expr->kind == EXPR_ELLIPSIS) {
        text_add(&out, expr->kind == EXPR_NONE ? "none" : "dots");
    } else {
        return false;
    }
    return true;
}

static void show(const struct expr *expr)
{
    if (show_leaf(expr))
        return;
    switch (expr->kind) {
    case EXPR_FSTRING:
        show_fstring(expr);
        break;
    case EXPR_TUPLE:
        show_list("(tuple", expr->tuple);
        break;
    case EXPR_STARRED:
        show_after("(*", expr->starred);
        break;
    case EXPR_CONDITIONAL:
        text_add(&out, "(choose");
        for (int i = 0; i < expr->conditional.count; i++) {
            show_after(" ", expr->conditional.choices[i].condition);
            show_after("?", expr->conditional.choices[i].value);
        }
        show_after(" ", expr->conditional.otherwise);
        break;
    case EXPR_CALL:
        show_after("(call ", expr->call.callee);
        for (int i = 0; i < expr->call.arguments.count; i++) {
            const struct ast_argument *argument = &expr->call.arguments.items[i];
            show_after(argument->keyword ? arena_printf(&arena, " %s=", argument->keyword) : " ", argument->value);
        }
        break;
    case EXPR_ATTRIBUTE:
        show_after("(", expr->attribute.object);
        text_printf(&out, ".%s", expr->attribute.name);
        break;
    case EXPR_SUBSCRIPT:
        show_after("(at ", expr->subscript.object);
        show_after(" ", expr->subscript.index);
        break;
    case EXPR_SLICE:
        show_after("(", expr->slice.start);
        show_after(":", expr->slice.stop);
        show_after(":", expr->slice.step);
        break;
    case EXPR_LAMBDA:
        show_function(expr->lambda);
        break;
    case EXPR_GENERATOR:
        show_after("(each ", expr->generator.element);
        for (int i = 0; i < expr->generator.count; i++) {
            show_after(" for ", expr->generator.clauses[i].target);
            show_after(" ", expr->generator.clauses[i].iterable);
            show_list("", expr->generator.clauses[i].conditions);
        }
        break;
    default:
        show_chain(expr);
    }
    text_add(&out, ")");
}

static void show_statement(const struct stmt *stmt)
{
    switch (stmt->kind) {
    case STMT_EXPR:
    case STMT_RETURN:
        show_after(stmt->kind == STMT_RETURN ? "return " : "", stmt->value);
        break;
    case STMT_ASSIGN:
        show_list("set", stmt->assign.targets);
        show_after(" = ", stmt->assign.value);
        break;
    case STMT_AUGMENTED:
        show(stmt->augmented.target);
        show_after(arena_printf(&arena, " %s= ", ast_operator_spelling(stmt->augmented.link.op)),
                   stmt->augmented.link.operand);
        break;
    case STMT_IF:
        for (int i = 0; i < stmt->branch.count; i++) {
            show_after("if ", stmt->branch.arms[i].condition);
            show_block(stmt->branch.arms[i].body);
        }
        show_block(stmt->branch.otherwise);
        break;
    case STMT_FOR:
    case STMT_WHILE:
        show_after(stmt->kind == STMT_FOR ? "for " : "while ", stmt->loop.target);
        show_after(" ", stmt->loop.subject);
        show_block(stmt->loop.body);
        break;
    case STMT_WITH:
        for (int i = 0; i < stmt->with.count; i++) {
            show_after(i ? ", " : "with ", stmt->with.contexts[i].manager);
            show_after(" as ", stmt->with.contexts[i].target);
        }
        show_block(stmt->with.body);
        break;
    case STMT_YIELD:
        show_after("yield ", stmt->value);
        break;
    case STMT_BREAK:
    case STMT_CONTINUE:
        text_add(&out, stmt->kind == STMT_BREAK ? "break" : "continue");
        break;
    case STMT_PASS:
        text_add(&out, "pass");
        break;
    case STMT_ASSERT:
        show_after("assert ", stmt->assertion.condition);
        show_after(" ", stmt->assertion.message);
        break;
    case STMT_DEF:
        show_function(stmt->function);
        text_add(&out, ")");
    }
}

static void show_block(struct stmt_list block)
{
    text_add(&out, " {");
    for (int i = 0; i < block.count; i++) {
        text_add(&out, i ? "; " : "");
        show_statement(block.items[i]);
    }
    text_add(&out, "}");
}

static void show_declaration(const struct decl *decl)
{
    static const char *const kinds[] = { "kernel ", "host ", "def ", "extern ", "", "enum ", "struct " };
    text_add(&out, kinds[decl->kind]);
    if (decl->kind == DECL_CONSTANT) {
        show_after(arena_printf(&arena, "%s=", decl->name), decl->value);
    } else if (decl->kind == DECL_ENUM || decl->kind == DECL_STRUCT) {
        text_add(&out, decl->name);
        for (int i = 0; i < decl->record.member_count; i++) {
            show_after(arena_printf(&arena, " %s:", decl->record.members[i].name), decl->record.members[i].annotation);
            show_after("=", decl->record.members[i].value);
        }
        for (int i = 0; i < decl->record.method_count; i++)
            text_printf(&out, " %s()", decl->record.methods[i]->name);
    } else {
        show_function(decl->function);
        text_add(&out, ")");
    }
}

static const char *const expressions[][2] = {
    { "a + b * c - d", "(a + (b * c) - d)" },
    { "a * b + c", "(a * b + c)" },
    { "a - (b - c)", "(a - (b - c))" },
    { "a | b ^ c & d << e + f @ g", "(a | (b ^ (c & (d << (e + (f @ g))))))" },
    { "a / b // c % d >> e", "(a / b // c % d >> e)" },
    { "-a ** -b ** c", "((a ** ((b ** c) -)) -)" },
    { "a ** b ** c", "(a ** b ** c)" },
    { "(a ** b) ** c", "((a ** b) ** c)" },
    { "-+~a * b", "((a ~ + -) * b)" },
    { "a < b <= c != d", "(a < b <= c != d)" },
    { "(a > b) == c", "((a > b) == c)" },
    { "a is not b is c not in d in e >= f", "(a is not b is c not in d in e >= f)" },
    { "a or not not b == c and d or e", "(a or (((b == c) not not) and d) or e)" },
    { "a if p else b if q else c", "(choose p?a q?b c)" },
    { "a if p else lambda: b if q else c", "(choose p?a (<lambda> {return (choose q?b c)}))" },
    { "lambda a, b=c, *d, e: a", "(<lambda> a b=c *d !e {return a})" },
    { "f(a, *b, c=d,).g[h]", "(at ((call f a (*b) c=d).g) h)" },
    { "x[:, None, ..., a:b, ::c]", "(at x (tuple (_:_:_) none dots (a:b:_) (_:_:c)))" },
    { "x[a,], x[*a]", "(tuple (at x (tuple a)) (at x (tuple (*a))))" },
    { "(), (a,), (*a, b), (a)", "(tuple (tuple) (tuple a) (tuple (*a) b) a)" },
    { "f(a for a, b in c if p if q for d in a)", "(call f (each a for (tuple a b) c p q for d a))" },
    { "kernel.enum(struct=extern)", "(call (kernel.enum) struct=extern)" },
    { "0, 00, 1_000, 0xFf, 0o17, 0b1_01", "(tuple # # #3e8 #ff #f #5)" },
    { "18446744073709551617, 0xFFFFFFFF", "(tuple #1,0,1 #ffffffff)" },
    { "1., .5, 1_0.2_5e-1, 1E3, 09.5, 1e999, 2j, 1.5e1J", "(tuple 1f 0.5f 1.025f 1000f 9.5f inff 2j 15j)" },
    { "True, False", "(tuple true false)" },
    { "'a' \"b\" '' '''c'd''e\n''' \"\"\"\"\"\"", "<abc'd''e\n>" },
    { "'\\n\\t\\\\\\'\\x41\\101\\u00e9\\U0001F600\\q\\\nz'", "<\n\t\\'AA\xC3\xA9\xF0\x9F\x98\x80\\qz>" },
    { "r'\\n\\'' '{#}'", "<\\n\\'{#}>" },
    { "'a' f'{{{b}}} {c[d:e]:8.3f}\\n' '{z}'", "(f <a{> b <} > (at c (d:e:_)):8.3f <\n{z}>)" },
    { "f'{a != b}{a = }{x[\"}\"]}'", "(f (a != b) <a = > a (at x <}>))" },
    { "\xCE\xB1 + \xE5\x90\x8D_1", "(\xCE\xB1 + \xE5\x90\x8D_1)" },
    { "(a + # why\n\n b) + \\\n c", "(a + b + c)" },
};

START_TEST(parses_expressions)
{
    for (size_t i = 0; i < COUNT_OF(expressions); i++) {
        out = (struct text){ .arena = &arena };
        show(load_valid("t", arena_printf(&arena, "X = %s", expressions[i][0]))->main->decls.items[0]->value);
        ck_assert_str_eq(text_string(&out), expressions[i][1]);
    }
}

static const char *const files[][2] = {
    { "", "" },
    { "\n  # nothing\n\t\n'''doc'''", "" },
    { "A = B = x; C: int = y;\nD, (E, F) = a, (b, c)", "A=x|B=x|C=y|D=a|E=b|F=c|" },
    { "kernel = a\nenum, struct = extern, b", "kernel=a|enum=extern|struct=b|" },
    { "@g(a)\n\n@h\nkernel kernel(a, b: T = c):\n  'doc'\n  pass",
      "kernel (kernel @(call g a) @h a b:T=c doc=doc {pass})|" },
    { "def f(a, /, b=x, *, c, d=y,) -> T: return", "def (f /a b=x !c !d=y -> T {return _})|" },
    { "@b(g)\nhost def f(host): return host\nhost = a", "host (f @(call b g) host {return host})|host=a|" },
    { "extern def f(x: T) -> U\n", "extern (f x:T -> U {})|" },
    { "enum E:\n 'doc'\n A\n B = x\nenum F: C; D", "enum E A:_=_ B:_=x|enum F C:_=_ D:_=_|" },
    { "struct S:\n x: T\n y\n def m(s):\n  pass\n z: T = v", "struct S x:T=_ y:_=_ z:T=v m()|" },
    { "def f():\n a = b, *c = d,\n a: T\n a: T = b; a **= b; a >>= b; a -= b\n assert a; assert a, b",
      "def (f {set a (tuple b (*c)) = (tuple d); pass; set a = b; a **= b; a >>= b; a -= b; assert a _; assert a "
      "b})|" },
    { "def f():\n if a:\n  if b: x\n elif c: y\n else:\n  z\n w", "def (f {if a {if b {x} {}}if c {y} {z}; w})|" },
    { "def f():\n for a, b in c, d:\n  while e:\n   break\n  continue\nX = a",
      "def (f {for (tuple a b) (tuple c d) {while _ e {break}; continue}})|X=a|" },
    { "def f():\n @d\n def g(*a): return a, b\n (a)\n (b)", "def (f {(g @d *a {return (tuple a b)}); a; b})|" },
    { "\xEF\xBB\xBF"
      "def f():\r\n\tif a:\r\n\t\tb \\\r\n + c\r\n  # odd\r\n\f\r\n\td = '''\r\n'''\r\n",
      "def (f {if a {(b + c)} {}; set d = <\n>})|" },
    { "def f():\n    g(a,\nb)\n    ", "def (f {(call g a b)})|" },
};

START_TEST(parses_files)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        out = (struct text){ .arena = &arena };
        struct decl_list decls = load_valid("t", files[i][0])->main->decls;
        for (int j = 0; j < decls.count; j++) {
            show_declaration(decls.items[j]);
            text_add(&out, "|");
        }
        ck_assert_str_eq(text_string(&out), files[i][1]);
    }
}

static const char *repeated(const char *head, const char *part, int count, const char *tail)
{
    struct text text = { .arena = &arena };
    text_add(&text, head);
    for (int i = 0; i < count; i++)
        text_add(&text, part);
    text_add(&text, tail);
    return text_string(&text);
}

enum { LONG_CHAIN = 30000 };

START_TEST(keeps_long_chains_flat)
{
    static const char *const parts[] = { "a + ",  "a * a - ", "a < ", "a or ",        "a and ",
                                         "a ** ", "-",        "not ", "a if a else ", "a, " };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        ck_assert_int_le(
            load_valid("t", repeated("X = ", parts[i], LONG_CHAIN, "a"))->main->decls.items[0]->value->height, 3);
    const struct program *program = load_valid("t", repeated("def f():\n if a: b\n", " elif a: b\n", LONG_CHAIN, ""));
    ck_assert_int_eq(program->main->decls.items[0]->function->body.items[0]->branch.count, LONG_CHAIN + 1);
}

static const char *nested_brackets(int depth)
{
    return repeated(repeated("X = ", "a or a and a < a | a + a * -a ** f(a, k=", depth, "a"), ")", depth, "");
}

static const char *nested_blocks(int depth)
{
    struct text text = { .arena = &arena };
    for (int i = 0; i < depth; i++)
        text_printf(&text, "%*s%s:\n", i, "", i ? "if a" : "def f()");
    text_printf(&text, "%*spass", depth, "");
    return text_string(&text);
}

START_TEST(limits_nesting)
{
    load_valid("t", nested_brackets(AST_MAX_NESTING));
    assert_refused("t", repeated("X = ", "(", 100000, ""), "t:1:205: error: brackets are nested too deeply");
    load_valid("t", nested_blocks(AST_MAX_NESTING));
    assert_refused("t", nested_blocks(AST_MAX_NESTING + 1), "t:202:202: error: blocks are nested too deeply");
    static const char *const parts[] = { "a.", "lambda: ", "a ** -", "lambda a=" };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        assert_refused("t", repeated("X = ", parts[i], LONG_CHAIN, "a"), "t:1:");
        ck_assert_ptr_nonnull(strstr(diag.message, "nested too deeply"));
        ck_assert_uint_lt(strlen(diag.message), 1000);
    }
}

START_TEST(limits_size)
{
    char *text = memset(arena_alloc(&arena, SOURCE_MAX_BYTES + 1, 1), '#', SOURCE_MAX_BYTES + 1);
    ck_assert_ptr_nonnull(load_bytes("t", text, SOURCE_MAX_BYTES));
    ck_assert_ptr_null(load_bytes("t", text, SOURCE_MAX_BYTES + 1));
    assert_message_starts("t:1:1: error: the source is too large: the limit is 16 MiB");
    assert_refused("t", repeated("X = ", "9", 5000, ""), "t:1:5: error: this integer is too long");
}

/* Every prefix of every sample, and every sample with one byte missing, parses or is refused with a place. */
START_TEST(survives_damage)
{
    for (size_t i = 0; i < COUNT_OF(files) + COUNT_OF(expressions); i++) {
        const char *text =
            i < COUNT_OF(files) ? files[i][0] : arena_printf(&arena, "X = %s", expressions[i - COUNT_OF(files)][0]);
        for (size_t at = 0; text[at]; at++) {
            const char *gapped = arena_printf(&arena, "%.*s%s", (int)at, text, text + at + 1);
            ck_assert(load_bytes("t", text, at) || !strncmp(diag.message, "t:", 2));
            ck_assert(load_bytes("t", gapped, strlen(gapped)) || !strncmp(diag.message, "t:", 2));
        }
    }
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, parses_expressions);
    tcase_add_test(tests, parses_files);
    tcase_add_test(tests, keeps_long_chains_flat);
    tcase_add_test(tests, limits_nesting);
    tcase_add_test(tests, limits_size);
    tcase_add_test(tests, survives_damage);
}
