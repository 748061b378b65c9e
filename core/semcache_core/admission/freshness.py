"""Questions whose right answer changes within hours."""

from semcache_core.admission.scanner import Scanner, Shape

_NOT_RECENT = ("account", "in ", "of ", "flow", "through", "director", "ratio", "asset", "liabilit")
_TRADED = "bitcoin|btc|ethereum|gold|silver|oil"
_CURRENCY = "usd|eur|gbp|jpy|inr|cad|aud|chf|cny|dollars?|euros?|yen|rupees?"

_TIME_SENSITIVE = Scanner(
    Shape(r"(?i)\b(?:today|tonight|tomorrow|yesterday)(?:'?s)?\b"),
    Shape(r"(?i)\b(?:currently|latest|newest|trending|upcoming|at the moment|at present|most recent)\b"),
    Shape(r"(?i)\b(?:right|just|as of|open|available|playing|happening|live|on|down|it|\w+ing) now\b"),
    Shape(r"(?i)\b(?:who|what|where|how much|how many)(?:'s| is| are)\b[^.?!]* now\b"),
    Shape(r"(?i)\bcurrent (\w+ ?)", lambda following: not following.lower().startswith(_NOT_RECENT)),
    Shape(r"(?i)\b(?:this (?:morning|afternoon|evening|week|weekend)|last night|next (?:week|weekend))\b"),
    Shape(r"(?i)\bwhat(?:'s| is) the (?:time|date)(?: in\b|\W*$)|\bwhat (?:time|day|date|year) is it\b"),
    Shape(r"(?i)\b(?:days|hours|weeks) (?:left )?(?:until|till)\b|\bwhen(?:'s| is) the next\b"),
    Shape(r"(?i)^\W*weather\b|\b(?:what|how)(?:'?s| is) the (?:weather|forecast|traffic|score)\b"
          r"|\bweather forecast\b|\b(?:is it|will it)(?: going to)? (?:rain|snow)"),
    Shape(r"(?i)\b(?:breaking|any|recent|the) news\b|\bheadlines\b"),
    Shape(r"(?i)\blive scores?\b|\bwho(?:'s| is) winning\b"),
    Shape(rf"(?i)\b(?:stock|share|{_TRADED}) price\b|\bprice of (?:{_TRADED})\b|\btrading at\b"),
    Shape(r"(?i)\bexchange rate (?:for|of|from|between)\b|\bwhat(?:'s| is) the exchange rate\b"
          rf"|\b(?:{_CURRENCY}) (?:to|in) (?:{_CURRENCY})\b"),
    Shape(r"(?i)\b(?:is|are|have|back|still) (?:\S+ ){0,5}in stock\b|\b(?:is there an|any) outage"
          r"|\b(?:is|are) (?:\w+ ){1,3}(?:down|delayed|on time|still open)\W*$"),
    Shape(r"(?i)\b(?:where(?:'s| is)|status of) my (?:order|package|parcel|delivery|refund|flight)\b"
          r"|\b(?:my order|flight) status\b|\bwhat(?:'s| is) my (?:\w+ )?balance\b"),
    # "Today", "right now" and "latest" in Spanish, Portuguese, Italian, French, German and East Asia
    Shape(r"(?i)\b(?:hoy|ahora mismo|hoje|oggi|aujourd'hui|en ce moment|heute|aktuelle[nrs]?)\b"
          r"|сегодня|今天|明天|现在|今日|最新|오늘"),
)  # fmt: skip


def is_time_sensitive(question: str) -> bool:
    return _TIME_SENSITIVE.finds(question)
