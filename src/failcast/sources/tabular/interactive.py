"""Which work has a person waiting at it."""

from failcast.engine.sql import lit

_QUEUES = r"debug|interactive|(^|[^a-z])(dev|devel|development)($|[^a-z])"
_SHELLS = r"_?s?interact(ive|\+)?|(ba|z|t?c)?sh"
_NOTEBOOKS = r"(spawner-)?jupyter([-_]?(hub|lab|notebook))?(-singleuser)?"
_PORTALS = r"(ondemand/)?sys/dashboard/.*|ood[-/_].*"
_NAMES = f"^({_SHELLS}|{_NOTEBOOKS}|{_PORTALS})$"

INTERACTIVE = f"""(regexp_matches(lower(concat_ws(' ', queue, qos)), {lit(_QUEUES)})
                   or regexp_matches(lower(coalesce(name, '')), {lit(_NAMES)}))"""
"""SQL over `queue`, `qos` and `name`: a debug queue, or the name that a shell, notebook or web portal gets."""
