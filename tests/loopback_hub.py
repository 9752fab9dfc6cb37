"""Serves the part of the Hub's HTTP interface that the real client needs to upload a model and to load it."""

import base64
import hashlib
import io
import json
import os
import re
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import yaml

OWNER, TOKEN, READ_TOKEN = "owner", "hf_loopback", "hf_read_only"


@dataclass
class Repository:
    private: bool
    files: dict = field(default_factory=dict)
    commits: int = 0
    gated: bool = False
    history: dict = field(default_factory=dict)  # earlier states, by commit and by tag

    def tag(self, name):
        self.history[name] = self.history[self.sha] = Repository(self.private, dict(self.files))

    def at(self, revision):
        return self if revision in ("", "main", self.sha) else self.history.get(revision)

    @property
    def sha(self):
        return hashlib.sha1(repr(sorted(self.files.items())).encode()).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.blobs = {}
        self.reset()

    def reset(self):
        self.repositories = {}
        self.fault = None  # at the commit: "refuse" or "hang up"
        self.broken = {}  # by file name: the status that its download gets, or "hang up"
        self.is_mirror = False  # which lists no files, and answers a plain 404 for a missing one
        self.delay = 0  # seconds before each answer
        self.requests = []


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, value, status=200, **headers):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), text)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def route(self):
        hub, path = self.server, unquote(urlparse(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(path)
        time.sleep(hub.delay)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        known = token in (TOKEN, READ_TOKEN)
        if path.startswith("/blobs/"):
            hub.blobs[path.removeprefix("/blobs/")] = body
            return self.answer({})
        if not known and (self.command == "POST" or "whoami" in path):
            return self.answer({"error": "Invalid credentials"}, 401)
        if path == "/api/whoami-v2":
            return self.answer({"name": OWNER})
        if path == "/api/validate-yaml":
            return self.validate_card(json.loads(body)["content"])
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked.get('organization') or OWNER}/{asked['name']}"
            if token != TOKEN or not name.startswith(OWNER + "/"):
                return self.answer({"error": "No rights in this namespace"}, 403)
            private = bool(asked.get("private") or asked.get("visibility") == "private")
            hub.repositories.setdefault(name, Repository(private))
            return self.answer({"url": f"{hub.url}/{name}"})
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+?)(?:\.git)?(?:/([\w-]+)/?([^/]*)/?(.*))?", path)
        repository = match and hub.repositories.get(match[1])
        if not repository or (repository.private and not known):
            return self.answer({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        is_writing = match[2] in ("preupload", "commit") or path.endswith("/auth-check/write")
        if is_writing and (token != TOKEN or not match[1].startswith(OWNER + "/")):
            return self.answer({"error": "No right to write"}, 403)
        if match[2] == "resolve" and repository.gated and not known:
            return self.answer({"error": "Access is restricted"}, 401, X_Error_Code="GatedRepo")
        if match[2] in ("resolve", "revision", "tree") and not (repository := repository.at(match[3])):
            return self.answer({"error": "Revision not found"}, 404, X_Error_Code="RevisionNotFound")
        action = (match[2] or "revision").replace("-", "_")
        return getattr(self, f"on_{action}", self.on_unknown)(match[1], repository, match[4], body)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def validate_card(self, card):
        metadata = yaml.safe_load(card.split("---")[1]) if card.startswith("---") else {}
        wrong = [code for code in metadata.get("language", ()) if not re.fullmatch("[a-z]{2,3}", code)]
        errors = [{"message": f"{code} is not an ISO 639 code"} for code in wrong]
        self.answer({"errors": errors, "warnings": []}, 400 if errors else 200)

    def on_auth_check(self, name, repository, path, body):
        self.answer({})

    def on_unknown(self, name, repository, path, body):
        if self.server.is_mirror:
            return self.answer(b"", 404)
        self.answer({"error": "Entry not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=repository.sha)

    def on_revision(self, name, repository, path, body):
        files = [{"rfilename": file} for file in repository.files]
        self.answer({"id": name, "sha": repository.sha, "private": repository.private, "siblings": files})

    def on_tree(self, name, repository, path, body):
        if path or self.server.is_mirror:
            return self.on_unknown(name, repository, path, body)
        entries = []
        for file, content in repository.files.items():
            entries.append(
                {"type": "file", "path": file, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            )
            if file.endswith("tensors"):
                entries[-1]["lfs"] = {
                    "oid": hashlib.sha256(content).hexdigest(),
                    "size": len(content),
                    "pointerSize": 1,
                }
        self.answer(entries)

    def on_resolve(self, name, repository, path, body):
        if fault := self.server.broken.get(path):
            return self.connection.close() if fault == "hang up" else self.answer({"error": "Broken"}, fault)
        if (content := repository.files.get(path)) is None:
            return self.on_unknown(name, repository, path, body)
        self.answer(content, ETag=f'"{hashlib.sha1(content).hexdigest()}"', X_Repo_Commit=repository.sha)

    def on_preupload(self, name, repository, path, body):
        modes = {
            file["path"]: "lfs" if file["path"].endswith("tensors") else "regular" for file in json.loads(body)["files"]
        }
        self.answer({"files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]})

    def on_info(self, name, repository, path, body):  # where large files go
        objects = json.loads(body)["objects"]
        for blob in objects:
            blob["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{blob['oid']}"}}
        self.answer({"transfer": "basic", "objects": objects})

    def on_commit(self, name, repository, path, body):
        if self.server.fault == "hang up":
            return self.connection.close()
        if self.server.fault == "refuse":
            return self.answer({"error": "Storage limit reached"}, 400)
        for line in map(json.loads, body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "deletedFile":
                del repository.files[value["path"]]
            elif kind != "header":
                content = self.server.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                repository.files[value["path"]] = content
        repository.commits += 1
        self.answer({"commitUrl": f"{self.server.url}/{name}/commit/{repository.sha}", "commitOid": repository.sha})


def as_client(program, token):
    """Run `program` in a process whose client points at the loopback Hub. Returns its exit status and its output."""
    os.environ["HF_TOKEN"] = token
    output, status = io.StringIO(), 0
    with redirect_stdout(output), redirect_stderr(output):
        try:
            exec(program, {})
        except SystemExit as stop:
            status = stop.code
    return status, output.getvalue()


def published(hub, folder, name, **settings):
    """Put a model on the Hub. Each test takes another name, since the client keeps its cache."""
    files = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
    hub.at[name] = Repository(private=False, files=files, **settings)
    return hub.at[name]
