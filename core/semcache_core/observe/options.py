"""The options that say what is reported, and to whom."""

from pydantic import BaseModel


class ObserveOptions(BaseModel):
    pass
