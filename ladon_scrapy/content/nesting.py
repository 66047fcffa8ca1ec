"""Which elements lie inside others."""

from collections.abc import Iterable

from turbohtml import Element, Node


def outermost(elements: Iterable[Element]) -> list[Element]:
    """Those that lie inside no other of them, each once, in the given order."""
    given = dict.fromkeys(elements)
    is_covered: dict[Node, bool] = dict.fromkeys(given, True)
    found = []
    for element in given:
        path = []
        covered = False
        for ancestor in element.ancestors:
            if ancestor in is_covered:
                covered = is_covered[ancestor]
                break
            path.append(ancestor)
        for ancestor in path:
            is_covered[ancestor] = covered
        if not covered:
            found.append(element)
    return found


def with_ancestors(elements: Iterable[Element]) -> set[Node]:
    """These elements and all that they lie inside."""
    found: set[Node] = set()
    for element in elements:
        node: Node | None = element
        while node is not None and node not in found:
            found.add(node)
            node = node.parent
    return found
