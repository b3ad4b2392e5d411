"""Lists, cordons and uncordons nodes. No pod is evicted."""

from failcast.live.kubernetes.api import Api, Denied, Object, call, pages
from failcast.live.schedulers import AdviceOnly, Node, NotYet
from failcast.sources.kubernetes.specs import part

CORDONED_FOR, _MANAGER = "failcast/cordoned-for", "failcast"
_TRIES = 5


class KubernetesNodes:
    def __init__(self, api: Api) -> None:
        self._api = api

    def nodes(self, **selection: str) -> dict[str, Node]:
        try:
            found = [_node(item) for page in pages(self._api.core.list_node, **selection) for item in page["items"]]
        except Denied as error:
            raise AdviceOnly(f"{error}: see deploy/kubernetes-drain.yaml") from None
        return {node.name: node for node in found}

    def drain(self, node: Node, note: str) -> None:
        self._patch(node, note)

    def resume(self, node: Node) -> None:
        self._patch(node, None)

    def _patch(self, node: Node, note: str | None) -> None:
        """The version makes the API refuse if anyone has written to the node since we looked. Its kubelet and the
        controllers often do, so we try again unless the node's state is another."""
        version = node.version
        for _ in range(_TRIES):
            patch = {
                "metadata": {"resourceVersion": version, "annotations": {CORDONED_FOR: note}},
                "spec": {"unschedulable": bool(note) or None},
            }
            try:
                call(self._api.core.patch_node, node.name, patch, field_manager=_MANAGER)
                return
            except Denied as error:
                if error.status != 409:
                    raise
            now = self.nodes(field_selector=f"metadata.name={node.name}").get(node.name)
            if now is None or now != node:
                break
            version = now.version
        raise NotYet(f"{node.name} changed meanwhile: try again")


def _node(item: Object) -> Node:
    meta, spec = item["metadata"], part(item, "spec")
    conditions = part(item, "status").get("conditions") or ()
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    # Taints set nodes apart for certain work, as partitions do. The system's own only tell of a node's state.
    taints = (each for each in spec.get("taints") or () if each["effect"] != "PreferNoSchedule")
    keys = sorted(each["key"] for each in taints if not each["key"].startswith("node.kubernetes.io/"))
    pool = f"the pool tainted {','.join(keys)}" if keys else "the cluster"
    # Our note outlives a `kubectl uncordon`, but the API knows who cordoned the node last.
    ours = not any(
        each["manager"] != _MANAGER and "f:unschedulable" in part(each, "fieldsV1", "f:spec")
        for each in meta.get("managedFields") or ()
    )
    cordoned, note = spec.get("unschedulable"), part(meta, "annotations").get(CORDONED_FOR, "") if ours else ""
    return Node(
        meta["name"], frozenset({pool}), ready and not cordoned, note if cordoned else None, meta["resourceVersion"]
    )
