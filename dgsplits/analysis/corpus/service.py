"""A running clip-retrieval service."""

import json
import logging
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import requests
from requests.adapters import HTTPAdapter, Retry

from dgsplits._utils.cache import Cache
from dgsplits._utils.files import bytes_digest
from dgsplits._utils.workers import map_ahead, progress
from dgsplits.analysis.corpus.search import Neighbors
from dgsplits.analysis.corpus.shards import NAME_COLUMNS
from dgsplits.errors import DgsplitsError, check_choice, first_line

logger = logging.getLogger(__name__)
_RETRY = Retry(total=4, backoff_factor=0.25, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None)


class Service:
    def __init__(self, url: str, index_name: str | None, timeout: float) -> None:
        self.url = url.rstrip("/").removesuffix("/knn-service")
        self.timeout = timeout
        self.host = urlsplit(url).netloc.rpartition("@")[2]  # without any password
        self.session = requests.Session()
        self.session.mount(self.url, HTTPAdapter(max_retries=_RETRY))
        names = self._call("GET", "indices-list")
        if index_name is None and len(names) != 1:
            raise DgsplitsError(f"Choose one of the service's indices with --index-name: {', '.join(map(str, names))}.")
        self.index_name = index_name or names[0]
        check_choice("--index-name", self.index_name, names)
        self.cache = Cache("neighbors", [self.url, self.index_name])

    def search(self, queries: np.ndarray) -> Neighbors:
        """Each answer is cached as it comes, so a search that is cut off goes on where it stopped."""
        keys = [bytes_digest(query.tobytes()) for query in queries]
        answers = self.cache.get(keys)
        absent = {key: query for key, query in zip(keys, queries, strict=True) if key not in answers}
        if answers:
            logger.warning(
                "Reused %d earlier answers. If the index has changed, delete %s.", len(answers), self.cache.path
            )

        def ask(key: str) -> tuple[str, bytes]:
            answer = json.dumps(self._nearest(absent[key].tolist())).encode()
            self.cache.put({key: answer})
            return key, answer

        with progress("Asking the service", len(absent)) as bar:
            for key, answer in map_ahead(ask, absent, 4):
                answers[key] = answer
                bar.update()
        cosines, ids = zip(*(json.loads(answers[key]) for key in keys), strict=True)
        settings = {"search": "service", "index_name": self.index_name}
        return Neighbors(np.array(cosines, np.float32), list(ids), None, settings)

    def _nearest(self, query: Sequence[float]) -> tuple[float, str]:
        # Deduplication, the safety filters and the aesthetic shift would each change the score; all are off by default.
        request = {
            "embedding_input": query,
            "modality": "image",
            "num_images": 1,
            "num_result_ids": 1,
            "indice_name": self.index_name,
        }
        hits = self._call("POST", "knn-service", request)
        try:
            hit = max(hits, key=lambda hit: float(hit["similarity"]))
            name = next((hit[column] for column in NAME_COLUMNS if hit.get(column)), hit["id"])
            return float(hit["similarity"]), str(name)
        except (KeyError, TypeError, ValueError) as error:
            raise DgsplitsError(f"{self.host} gave no hit with an id and a similarity: {str(hits)[:100]}") from error

    def _call(self, verb: str, route: str, body: dict[str, Any] | None = None) -> list[Any]:
        try:
            response = self.session.request(verb, f"{self.url}/{route}", json=body, timeout=self.timeout)
            response.raise_for_status()
            answer = response.json()
        except requests.RequestException as error:
            raise DgsplitsError(f"{self._describe_failure(error, body)} Run the command again to go on.") from None
        if not isinstance(answer, list):
            raise DgsplitsError(f"{self.host} does not answer /{route} as clip-retrieval does.")
        return answer

    def _describe_failure(self, error: requests.RequestException, body: dict[str, Any] | None) -> str:
        if "timed out" in str(error):
            return f"The service at {self.host} failed (no answer in {self.timeout:g} seconds). Raise --timeout."
        without_password = first_line(error).replace(urlsplit(self.url).netloc, self.host)
        reason = without_password.rpartition("Caused by ")[2][:160]
        text = f"The service at {self.host} failed ({reason})."
        if body:
            text += f" It also fails so if its embeddings are not of size {len(body['embedding_input'])}; see --model."
        return text
