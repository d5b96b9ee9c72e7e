#include "Syntax.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;
using namespace rnnc::language;

namespace {
class Parser {
public:
  explicit Parser(StringRef source) : tokens(tokenize(source)) {}
  std::vector<Statement> parseFile();

private:
  const Token &peek(size_t ahead = 0) const {
    return tokens[std::min(position + ahead, tokens.size() - 1)];
  }
  StringRef take() { return tokens[position++].text; }
  bool accept(StringRef text);
  void expect(StringRef text);
  [[noreturn]] void expected(const Twine &what) const;
  void skipLineEnds();
  void deepen();

  template <typename Parse> auto parseList(Parse parseOne);
  std::vector<Expression> parseExpressions();
  std::vector<Expression> parseBracketed();
  Expression parseName();
  Expression parseIndexedName();
  Expression parsePrimary();
  Expression parseUnary();
  Expression parseBinary(int level = 0);

  Statement::Kind takeKeyword();
  Declaration parseDeclaration(Statement::Kind kind);
  void parseCell(Statement &cell);
  void parseLoop(Statement &loop);
  Statement parseStatement();
  std::vector<Statement> parseStatements();

  std::vector<Token> tokens;
  size_t position = 0;
  int depth = 0;
};
} // namespace

bool Parser::accept(StringRef text) {
  if (peek().text != text)
    return false;
  ++position;
  return true;
}

void Parser::expected(const Twine &what) const {
  const Token &token = peek();
  refuseAt(token.text, "expected {0}, found {1}", what.str(),
           token.kind == Token::FileEnd   ? "the end of the file"
           : token.kind == Token::LineEnd ? "the end of the line"
                                          : "'" + token.text.str() + "'");
}

void Parser::expect(StringRef text) {
  if (!accept(text))
    expected("'" + text + "'");
}

void Parser::skipLineEnds() {
  while (peek().kind == Token::LineEnd)
    ++position;
}

void Parser::deepen() {
  constexpr int deepest = 256;
  if (++depth > deepest)
    refuseAt(peek().text, "nested deeper than the limit of {0}", deepest);
}

template <typename Parse> auto Parser::parseList(Parse parseOne) {
  std::vector<decltype(parseOne())> list;
  do
    list.push_back(parseOne());
  while (accept(","));
  return list;
}

std::vector<Expression> Parser::parseExpressions() {
  return parseList([&] { return parseBinary(); });
}

std::vector<Expression> Parser::parseBracketed() {
  expect("[");
  std::vector<Expression> list = parseExpressions();
  expect("]");
  return list;
}

Expression Parser::parseName() {
  if (peek().kind != Token::Name)
    expected("a name");
  return {Expression::Name, take()};
}

Expression Parser::parseIndexedName() {
  Expression name = parseName();
  if (peek().text == "[")
    name.indices = parseBracketed();
  return name;
}

Expression Parser::parsePrimary() {
  if (peek().kind == Token::Number)
    return {Expression::Number, take()};
  if (accept("(")) {
    Expression inner = parseBinary();
    expect(")");
    return inner;
  }
  if (peek().kind != Token::Name)
    expected("a value");
  Expression name = parseIndexedName();
  if (accept("(")) {
    name.kind = Expression::Call;
    if (peek().text != ")")
      name.operands = parseExpressions();
    expect(")");
  }
  return name;
}

Expression Parser::parseUnary() {
  SaveAndRestore restore(depth);
  deepen();
  Expression operation{Expression::Operator};
  if (peek().text != "-") {
    operation.operands.push_back(parsePrimary());
    if (peek().text != "^" && peek().text != "@")
      return std::move(operation.operands[0]);
  }
  operation.text = take();
  operation.operands.push_back(parseUnary());
  return operation;
}

Expression Parser::parseBinary(int level) {
  static constexpr StringRef operators[][3] = {
      {"==", "<", ">"}, {"+", "-"}, {"*", "/", "%"}};
  if (level == std::ssize(operators))
    return parseUnary();
  SaveAndRestore restore(depth);
  Expression left = parseBinary(level + 1);
  while (peek().kind == Token::Symbol &&
         is_contained(operators[level], peek().text)) {
    deepen();
    Expression operation{Expression::Operator, take()};
    operation.operands.push_back(std::move(left));
    operation.operands.push_back(parseBinary(level + 1));
    left = std::move(operation);
  }
  return left;
}

/// No word is reserved: `cell[t] = ...` is an equation.
Statement::Kind Parser::takeKeyword() {
  auto kind = StringSwitch<Statement::Kind>(peek().text)
                  .Case("size", Statement::Size)
                  .Case("axis", Statement::Axis)
                  .Case("input", Statement::Input)
                  .Case("lengths", Statement::Lengths)
                  .Case("param", Statement::Param)
                  .Case("cell", Statement::Cell)
                  .Case("for", Statement::For)
                  .Case("init", Statement::Init)
                  .Case("output", Statement::Output)
                  .Case("return", Statement::Return)
                  .Case("beams", Statement::Beams)
                  .Case("stop", Statement::Stop)
                  .Case("fst", Statement::Fst)
                  .Default(Statement::Equation);
  if (kind == Statement::Equation ||
      is_contained({"[", "=", ","}, peek(1).text))
    return Statement::Equation;
  take();
  return kind;
}

Declaration Parser::parseDeclaration(Statement::Kind kind) {
  auto isOneOf = [&](auto... kinds) { return ((kind == kinds) || ...); };
  Declaration declaration{
      isOneOf(Statement::Input, Statement::Init, Statement::Equation)
          ? parseIndexedName()
          : parseName()};
  if (declaration.name.text.contains('.'))
    refuseAt(declaration.name.text,
             "only an FST's members have a dot in their name");
  if (kind == Statement::Fst) {
    expect(":");
    if (peek().kind != Token::String)
      expected("a file's name in double quotes");
    declaration.value = {Expression::Name, take().drop_front().drop_back()};
  } else if (kind == Statement::Axis) {
    expect(":");
    declaration.value = parseName();
  } else if (isOneOf(Statement::Input, Statement::Param, Statement::Cell)) {
    expect(":");
    if (kind != Statement::Input || !accept("int"))
      declaration.shape = parseBracketed();
  }
  if (isOneOf(Statement::Size, Statement::Init, Statement::Output) ||
      (kind == Statement::Param && peek().text == "=")) {
    expect("=");
    declaration.value = parseBinary();
  }
  return declaration;
}

void Parser::parseCell(Statement &cell) {
  cell.declared.push_back({parseName()});
  expect("(");
  if (peek().text != ")")
    append_range(cell.declared,
                 parseList([&] { return parseDeclaration(Statement::Cell); }));
  expect(")");
  skipLineEnds();
  expect("{");
  cell.body = parseStatements();
  if (cell.body.empty() || cell.body.back().kind != Statement::Return)
    expected("'return' as the cell's last statement");
  for (const Statement &statement : ArrayRef(cell.body).drop_back())
    if (statement.kind != Statement::Param &&
        statement.kind != Statement::Equation)
      refuseAt(statement.start,
               "a cell holds parameters and assignments, then one 'return'");
  expect("}");
}

void Parser::parseLoop(Statement &loop) {
  loop.declared.push_back({parseName()});
  expect("in");
  loop.values.push_back(parseBinary());
  expect("..");
  loop.values.push_back(parseBinary());
  if (peek().text != "{")
    expect(":");
  if (!accept("{")) {
    loop.body.push_back(parseStatement());
    return;
  }
  loop.body = parseStatements();
  expect("}");
}

Statement Parser::parseStatement() {
  SaveAndRestore restore(depth);
  deepen();
  StringRef start = peek().text;
  Statement statement{takeKeyword(), start};
  if (statement.kind == Statement::Stop)
    expect("when");
  if (statement.kind == Statement::Cell)
    parseCell(statement);
  else if (statement.kind == Statement::For)
    parseLoop(statement);
  else if (statement.kind == Statement::Return)
    statement.values = parseExpressions();
  else if (statement.kind == Statement::Beams ||
           statement.kind == Statement::Stop)
    statement.values = {parseBinary()};
  else
    statement.declared =
        parseList([&] { return parseDeclaration(statement.kind); });
  if (statement.kind == Statement::Equation) {
    expect("=");
    statement.values = parseExpressions();
  }
  return statement;
}

std::vector<Statement> Parser::parseStatements() {
  auto atEnd = [&] {
    return peek().kind == Token::FileEnd || peek().text == "}";
  };
  std::vector<Statement> statements;
  for (skipLineEnds(); !atEnd(); skipLineEnds()) {
    statements.push_back(parseStatement());
    if (peek().kind != Token::LineEnd && !atEnd())
      expected("the end of the line");
  }
  return statements;
}

std::vector<Statement> Parser::parseFile() {
  skipLineEnds();
  if (peek().text == "rnn" && peek(1).kind == Token::Number) {
    take();
    StringRef given = take();
    if (given != std::to_string(version))
      refuseAt(given, "this rnnc reads version {0} of the language, not {1}",
               version, given);
  }
  std::vector<Statement> statements = parseStatements();
  if (peek().kind != Token::FileEnd)
    expected("a statement");
  return statements;
}

std::vector<Statement> rnnc::language::parse(StringRef source) {
  return Parser(source).parseFile();
}
