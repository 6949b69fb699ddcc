import re
from io import BytesIO
from itertools import islice
from typing import IO, Any

from rest_framework import parsers
from rest_framework.exceptions import ParseError

from gpuportal import limits

# A text, the start of a list or an object, or a number or a word.
_VALUE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{]|[\w.+-]++', re.DOTALL)


class JSONParser(parsers.JSONParser):
    def parse(self, stream: IO[Any], *args: Any, **kwargs: Any) -> Any:
        body = stream.read()
        # Counted first, because each `[]` of the call would take thirty times its size in memory.
        if len(body) > limits.JSON_VALUES and any(islice(_VALUE.finditer(body), limits.JSON_VALUES, None)):
            raise ParseError(f"A call has at most {limits.JSON_VALUES:,} keys and values.")
        try:
            # Always as UTF-8, which is how it was counted.
            return super().parse(BytesIO(body))
        except RecursionError:
            raise ParseError("The JSON is nested too deeply.") from None
