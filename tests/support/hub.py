"""A stand-in for the Hub that the real clients can talk to, with faults on demand."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs

from tests.support.server import ranged

TOKEN = "hf_writeTokenOfTheStandIn"
READ_TOKEN = "hf_readTokenOfTheStandIn"
GUEST_TOKEN = "hf_writeTokenOfAnotherAccount"  # it may only open pull requests


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    head: str = ""
    pull_requests: list = field(default_factory=list)  # each one's title and commit

    def commit(self, files):
        self.head = self.propose(files)
        return self.head

    def propose(self, files):
        made = hashlib.sha1(repr((self.head, sorted(files.items()))).encode()).hexdigest()
        self.commits[made] = files
        return made

    def resolve(self, revision):
        for number, (_, commit) in enumerate(self.pull_requests, 1):
            if revision == f"refs:pr:{number}":
                return commit
        return self.head if revision == "main" else self.tags.get(revision, revision)

    @property
    def files(self):
        return self.commits[self.head]


def error(status, code=None):
    return status, {"error": code or "refused"}, {"X-Error-Code": code} if code else {}


def entry(path, content):
    described = {"type": "file", "path": path, "size": len(content)}
    described["oid"] = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    if path.endswith(".parquet"):
        described["lfs"] = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
    return described


class Hub:
    def __init__(self):
        self.url, self.repositories, self.large_files, self.log = "", {}, {}, []
        self.interfere = None  # given a request and a function that serves it, gives the reply
        self.has_private_storage = True

    def __call__(self, request):
        self.log.append((request.method, request.path))
        return self.interfere(request, self.serve) if self.interfere else self.serve(request)

    def serve(self, request):
        path, token = request.path, request.headers.get("Authorization", "").removeprefix("Bearer ")
        if path.startswith("/lfs/"):
            self.large_files[path[5:]] = request.body
            return 200, {}, {}
        if token not in ("", TOKEN, READ_TOKEN, GUEST_TOKEN):
            return (
                401,
                {"error": "Invalid credentials"},
                {"X-Error-Message": "Invalid credentials in Authorization header"},
            )
        is_write = request.method in ("POST", "PUT") and "paths-info" not in path
        is_proposal = token == GUEST_TOKEN and ("create_pr" in request.query or path.endswith("/objects/batch"))
        if (is_write or path.endswith("/auth-check/write")) and token != TOKEN and not is_proposal:
            return error(403)
        path = path.removesuffix("/write").replace("refs/pr/", "refs:pr:")
        if path == "/api/validate-yaml":
            return 200, {"errors": [], "warnings": []}, {}
        if path == "/api/repos/create":
            return self.create(json.loads(request.body))
        if not path.startswith(("/api/", "/datasets/", "/spaces/")):
            path = f"/models{path}"  # the addresses of a model's files name no kind
        match = re.fullmatch(
            r"(?:/api)?/((?:datasets|spaces|models)/[^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)(?:/([^/]+)(?:/(.*))?)?)?", path
        )
        repository = match and self.repositories.get(match[1])
        if not repository or (repository.private and token in ("", GUEST_TOKEN)):
            return error(404, "RepoNotFound")
        name, verb, revision, rest = match.groups()
        commit = repository.resolve("main" if verb == "info" else revision or "main")
        if commit not in repository.commits:
            return error(404, "RevisionNotFound")
        return getattr(self, (verb or "revision").replace("-", "_"))(request, name, repository, commit, rest or "")

    def create(self, asked):
        name = f"{asked['type']}s/{asked['organization']}/{asked['name']}"
        is_new = name not in self.repositories
        if is_new:
            self.repositories[name] = Repository(asked.get("private") or asked.get("visibility") == "private")
            self.repositories[name].commit({".gitattributes": b"*.parquet filter=lfs\n"})
        return 200 if is_new else 409, {"url": f"{self.url}/{name}"}, {}

    def revision(self, request, name, repository, commit, rest):
        siblings = [{"rfilename": path} for path in repository.commits[commit]]
        return (
            200,
            {"id": name.partition("/")[2], "sha": commit, "private": repository.private, "siblings": siblings},
            {},
        )

    def auth_check(self, request, name, repository, commit, rest):
        return 200, {}, {}

    def discussions(self, request, name, repository, commit, rest):
        shared = {"createdAt": "2026-01-01T00:00:00.000Z", "status": "open", "isPullRequest": True}
        shared["repo"] = {"name": name.partition("/")[2], "type": "dataset"}
        titles = [title for title, _ in repository.pull_requests]
        listed = [shared | {"title": title, "num": number} for number, title in enumerate(titles, 1)]
        return 200, {"discussions": listed, "count": len(listed), "start": 0}, {}

    def settings(self, request, name, repository, commit, rest):
        asked = json.loads(request.body)
        repository.private = bool(asked.get("private")) or asked.get("visibility") == "private"
        return 200, {}, {}

    def refs(self, request, name, repository, commit, rest):
        tags = [{"name": tag, "ref": f"refs/tags/{tag}", "targetCommit": at} for tag, at in repository.tags.items()]
        return 200, {"branches": [], "converts": [], "tags": tags}, {}

    def tree(self, request, name, repository, commit, rest):
        prefix, recursive, entries = (
            f"{rest}/".lstrip("/"),
            request.query.get("recursive", [""])[0].lower() == "true",
            {},
        )
        for path, content in repository.commits[commit].items():
            parts = path.removeprefix(prefix).split("/") if path.startswith(prefix) else []
            for depth in range(1, len(parts) + 1 if recursive else min(2, len(parts) + 1)):
                inner = prefix + "/".join(parts[:depth])
                entries[inner] = (
                    entry(path, content) if inner == path else {"type": "directory", "path": inner, "oid": "0"}
                )
        return (200, list(entries.values()), {}) if entries else error(404, "EntryNotFound")

    def paths_info(self, request, name, repository, commit, rest):
        asked, files = parse_qs(request.body.decode()).get("paths", []), repository.commits[commit]
        return 200, [entry(path, files[path]) for path in asked if path in files], {}

    def resolve(self, request, name, repository, commit, rest):
        if (content := repository.commits[commit].get(rest)) is None:
            return error(404, "EntryNotFound")
        return ranged(request, content, {"ETag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Repo-Commit": commit})

    def preupload(self, request, name, repository, commit, rest):
        paths = [file["path"] for file in json.loads(request.body)["files"]]
        modes = {path: "lfs" if path.endswith(".parquet") else "regular" for path in paths}
        return (
            200,
            {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]},
            {},
        )

    def info(self, request, name, repository, commit, rest):
        if repository.private and not self.has_private_storage:
            return 403, {}, {"X-Error-Message": "Private repository storage limit reached"}
        objects = json.loads(request.body)["objects"]
        for item in objects:
            if item["oid"] not in self.large_files:
                item["actions"] = {"upload": {"href": f"{self.url}/lfs/{item['oid']}"}}
        return 200, {"objects": objects}, {}

    def commit(self, request, name, repository, commit, rest):
        files = dict(repository.files)
        for line in map(json.loads, request.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "header" and value.get("parentCommit", commit) != commit:
                return error(412)
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind != "header":
                files[value["path"]] = (
                    self.large_files[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                )
        is_proposal = "create_pr" in request.query
        made = repository.propose(files) if is_proposal else repository.commit(files)
        answer = {"commitOid": made, "commitUrl": f"{self.url}/{name}/commit/{made}"}
        if is_proposal:
            repository.pull_requests.append((json.loads(request.body.splitlines()[0])["value"]["summary"], made))
            answer["pullRequestUrl"] = f"{self.url}/{name}/discussions/{len(repository.pull_requests)}"
        return 200, answer, {}

    def tag(self, request, name, repository, commit, rest):
        tag = json.loads(request.body)["tag"]
        return (200, {}, {}) if repository.tags.setdefault(tag, commit) == commit else error(409)
