"""A tournament's result as tables of plain text, for the terminal and the reports."""

from .lang.ir import Json, JsonObject

Table = tuple[str, list[str], list[list[str]]]  # title, header, rows

_COLUMNS = {
    "wins": "Won",
    "draws": "Drawn",
    "losses": "Lost",
    "points": "Points",
    "margin": "Margin",
    "strengthOfOpposition": "Opposition",
}
_TIE_BREAKS = {"strengthOfOpposition": "strength of opposition"}


def tables(output: Json) -> list[Table]:
    """The standings and the crosstable. Nothing for another node's output, or one with stubs."""
    try:
        return [_standings(output), _crosstable(output)] if "swapMode" in output else []
    except (AttributeError, LookupError, TypeError, ValueError):  # any node can use these keys
        return []


def _standings(output: JsonObject) -> Table:
    rows = [
        [str(row["rank"]), _name(output, row["idx"]), *(f"{row[key]:g}" for key in _COLUMNS)]
        for row in output["standings"]
    ]
    return f"Standings: {_result(output)}", ["Rank", "Candidate", *_COLUMNS.values()], rows


def _result(output: JsonObject) -> str:
    if output["outcome"] == "cancelled":
        return "cancelled before the last match"
    if output["decided"]:
        how = _TIE_BREAKS.get(output["tieBreak"], output["tieBreak"])
        return f"{_number(output['winnerIdx'])} wins" + (f" on {how}" if how else "")
    tangled = any(output["standings"][0]["idx"] in cycle for cycle in output["cycles"])
    return "a tie, as the leader is in a cycle" if tangled else "a tie, as the top two are level"


def _crosstable(output: JsonObject) -> Table:
    order = [row["idx"] for row in output["standings"]]
    rows = [[_name(output, own), *(_cell(output, own, other) for other in order)] for own in order]
    title = "Crosstable: won, lost or drawn by the row, with each verdict's margin"
    if cycles := [" > ".join(map(_number, [*cycle, cycle[0]])) for cycle in output["cycles"]]:
        more = f" and {len(cycles) - 3} more" if len(cycles) > 3 else ""
        title += f". Cycles: {', '.join(cycles[:3])}{more}"
    return title, ["Candidate", *map(_number, order)], rows


def _cell(output: JsonObject, own: int, other: int) -> str:
    matches = [
        match for match in output["matches"] if {match["aIdx"], match["bIdx"]} == {own, other}
    ]
    if not matches:
        return "-"
    if (winner := matches[0]["winnerIdx"]) is None:
        return "D"
    margins = "/".join(f"{match['margin']:g}" for match in matches)
    return f"{'W' if winner == own else 'L'} {margins}"


def _number(index: int) -> str:
    return f"#{index}"


def _name(output: JsonObject, index: int) -> str:
    return f"{_number(index)} {output['ideas'][index]['label']}"
