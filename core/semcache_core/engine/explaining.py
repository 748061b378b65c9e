"""Shows how a pair of questions would be decided, without touching any count."""

from dataclasses import replace

from semcache_core.engine.pipeline import Pipeline
from semcache_core.entry import Selector, Vector
from semcache_core.errors import SemcacheError
from semcache_core.keys import normalise, segment, valid_unicode
from semcache_core.matching.explanation import Explanation
from semcache_core.scope import Scope


def explain(pipeline: Pipeline, stored: str, asked: str, scope: Scope) -> Explanation:
    route = pipeline.route(scope).with_threshold(scope.threshold)
    if pipeline.matcher is None or route.exact_only:
        raise SemcacheError("this cache or route matches exactly, so there is no decision to explain")
    stored, asked = valid_unicode(normalise(stored)), valid_unicode(normalise(asked))
    vector = pipeline.backends.embed(asked)
    similarity = min(float(vector @ pipeline.backends.embed(stored)), 1.0)
    by_rules = pipeline.matcher.explain(
        asked, stored, similarity, route.strict() if pipeline.learner else route
    )
    by_rules = replace(by_rules, a=stored, b=asked)
    if pipeline.learner is None or pipeline.matcher.exact_only(asked):
        return by_rules
    return _as_learned(pipeline, by_rules, vector, scope, route.threshold)


def _as_learned(
    pipeline: Pipeline, by_rules: Explanation, vector: Vector, scope: Scope, threshold: float | None
) -> Explanation:
    """The learner judges by neighbours, so it needs the stored question to say where to look."""
    learner, store = pipeline.learner, pipeline.backends.ready_store()
    assert learner
    pipeline.entries.write_entries()
    tenant, user, route = (scope.fields.get(name, "") for name in ("tenant", "user", "route"))
    entry = next(store.scan(Selector(question=by_rules.a, tenant=tenant, user=user, route=route)), None)
    if entry is None:
        return replace(by_rules, learned="a is not stored in this scope, so only the strict preset is shown")
    now = pipeline.options.clock()
    around = store.search(
        entry.scope, vector, limit=learner.NEIGHBOURS, threshold=learner.FLOOR, now=now, vectors=True
    )
    verdict = learner.explain(segment(tenant, route), by_rules.b, around, threshold)
    if verdict is None:
        return replace(by_rules, learned="free text and no judge: the strict preset decides, unmeasured")
    if verdict.layer != "miss" and verdict.neighbour and verdict.neighbour.entry.text != entry.text:
        return replace(
            by_rules, layer="miss", reason="another answer", detail="b gets another entry's answer"
        )
    learned = "its neighbours decide; the signals above are the strict preset's"
    return replace(
        by_rules, layer=verdict.layer, reason=verdict.reason, detail=verdict.detail, learned=learned
    )
