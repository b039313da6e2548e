"""Read edges, their clauses, and the `{ key: value }` lists that they share with some nodes."""

from itertools import pairwise

from .diagnostics import Diagnostic, Mistake, error, quoted
from .grammar import CLAUSES
from .syntax import Edge, Item, Value
from .values import ValueReader

_CLAUSE_HINT = "an edge may have 'when', 'else', 'as' and 'with'"


class EdgeReader(ValueReader):
    def edges(self, owner: Item) -> None:
        """`a -> b -> c when ok`: the clauses belong to the last edge."""
        names = [self.node_name()]
        self.expect("->", "'->' or ':'", "an edge reads 'a -> b' and a property 'name: value'")
        names.append(self.node_name())
        while self.take("->"):
            names.append(self.node_name())
        chain = [Edge(source, target) for source, target in pairwise(names)]
        self.clauses(chain[-1])
        owner.edges += chain
        if self.token.kind == "->":
            hint = "clauses belong to the last edge of a chain; write this edge on its own line"
            raise Mistake(error("E032", self.token.span, "an arrow after a clause", hint))
        if self.token.kind == "word" and self.peek().kind not in ("->", ":", "."):
            word = self.token
            unknown = error("E002", word.span, f"unknown clause {quoted(word.data)}", _CLAUSE_HINT)
            raise Mistake(unknown.suggesting(word.data, CLAUSES))

    def clauses(self, edge: Edge) -> None:
        seen: set[str] = set()
        while self.token.kind == "word" and self.token.data in CLAUSES:
            if self.token.data in ("guard", "sized_by") and self.peek().kind == "->":
                return  # the next edge, from a node of that name
            clause = self.advance()
            if clause.data in seen:
                raise Mistake(self.repeated(clause, edge))
            seen.add(clause.data)
            if {"when", "else"} <= seen:
                message = "an edge cannot have both 'when' and 'else'"
                raise Mistake(error("E031", clause.span, message, "keep one of them"))
            match clause.data:
                case "when":
                    self.condition(edge)
                case "else":
                    edge.otherwise = clause
                case "as":
                    self.loop(edge)
                case "guard":
                    self.expect(":")
                    edge.guard = self.word(Item(clause, CLAUSES["guard"]))
                case "sized_by":
                    self.take(":")
                    edge.sized_by = self.expect("string", "a quoted expression")
                case "with":
                    mapping = Item(clause, CLAUSES["with"])
                    self.braces(mapping)
                    edge.mapping = mapping.items

    def repeated(self, clause: Value, edge: Edge) -> Diagnostic:
        if clause.data == "as" and self.at_foreach() != bool(edge.each):
            return error("C118", clause.span, "an edge cannot be both a loop and a foreach")
        hint = 'join them: when "a && b"' if clause.data == "when" else "keep one of them"
        return error("E030", clause.span, f"a second '{clause.data}' on one edge", hint)

    def condition(self, edge: Edge) -> None:
        edge.negated = bool(self.take_word("not"))
        hint = 'anything more than one field is an expression in quotes: when "score > 7"'
        if self.token.kind == "string" and self.token.data and not edge.negated:
            edge.when = self.advance()
            return
        wanted = "a field's name" if edge.negated else "a field's name or an expression"
        edge.when = self.expect("word", wanted, hint)
        if self.token.kind not in ("line", "word", "->"):
            message = "'when' takes one field, or an expression in quotes"
            raise Mistake(error("E002", self.token.span, message, hint))

    def at_foreach(self) -> bool:
        return self.token.data == "foreach" and self.peek().kind == "word"

    def loop(self, edge: Edge) -> None:
        foreach = self.at_foreach() and self.advance()
        edge.loop = self.expect("word", "the loop's name")
        self.expect("(", "'(' and the loop's cap", f"as in 'as {edge.loop.data}(3)'")
        if foreach:
            self.expect("word", "a name for the element")
            if not self.take_word("in"):
                self.unexpected("'in'")
            edge.each = self.expect("string", "a quoted reference to a list")
        elif self.take_word("unbounded"):
            edge.unbounded, edge.cap = True, self.take("int")
        else:
            hint = 'write a number, "{{vars.passes}}" or unbounded'
            edge.cap = self.take("string") or self.expect("int", "the loop's cap", hint)
        self.expect(")")

    def braces(self, owner: Item) -> None:
        assert owner.rule.body and owner.rule.body.entries
        opening = self.expect("{")
        while not self.take("}"):
            if self.token.kind != "line":
                key = self.expect("word", "a key or '}'")
                self.expect(":")
                entry = Item(key, owner.rule.body.entries)
                entry.value = self.value(entry)
                owner.add(entry)
                self.take(",")
            elif owner.rule.form == "with" and self.braces_go_on():
                self.advance()
            else:
                raise Mistake(error("E002", opening.span, "this '{' is never closed", "add '}'"))

    def braces_go_on(self) -> bool:
        entry = self.peek(2).kind == ":" and self.peek(3).kind == "string"
        return self.token.data > self.indent or self.peek().kind == "}" or entry
