"""What an attribute or an argument is for, going by its name. One that is not listed is a parameter."""

import re
from functools import lru_cache
from typing import Literal

Role = Literal["ignored", "tally", "name", "client", "group", "headers", "provider", "parameter"]

_ROLES: dict[Role, str] = {
    "ignored": r"_semcache_notes|cache|callbacks|callback_manager|custom_get_token_ids|rate_limiter"
    r"|stream|streaming|disable_streaming|stream_usage|stream_options|require_finish_signal"
    r"|(.*_)?timeout|max_retries|http_socket_options|include_response_headers|keep_alive|reuse_client"
    r"|tiktoken_model_name|validate_model_on_init|(ls_)?structured_output_format",
    "tally": r"_?((n_|num_)?calls|counter|call_count|call_log)",  # even where other code keeps it
    "name": r"model|model_name|model_id",
    "client": r"(.*_)?a?client",
    "group": r"(model|additional|.*client)_kwargs",
    "headers": r"(.*_)?headers",
    "provider": r"_.*|(.*_)?(key|token|secret|password|credentials?|auth|url|base|endpoint|host|proxy)(_.*)?"
    r"|(.*_)?(organization|project|region|deployment|engine|profile_name|api_version|api_type)(_.*)?"
    r"|(default|extra)_query",
}


@lru_cache(4096)
def role_of(name: str) -> Role:
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, name)), "parameter")
