"""Files that hold secrets, or that decide what other programs run."""

import fnmatch
import re
from pathlib import PurePath

_FOLDERS = {".git", ".aisuite", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".vscode",
            ".idea", ".jupyter", ".ipython"}  # fmt: skip
_FILES = """
    .env .env.* .env-* .env_* .env~ *.env .envrc
    *.pem *.key *.p12 *.pfx *.ppk *.jks *.keystore id_rsa* id_dsa* id_ecdsa* id_ed25519*
    .netrc _netrc .pgpass .my.cnf .npmrc .pypirc .git-credentials .htpasswd .renviron kaggle.json
    credentials *credentials.json client_secret*.json service?account*.json
    secrets.json secrets.toml secrets.yaml secrets.yml .mcp.json
    .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile .gitconfig .*_history
"""
_NAME = re.compile("|".join(map(fnmatch.translate, _FILES.split())))
_TEMPLATES = (".example", ".sample", ".template")


def is_sensitive(path: PurePath) -> bool:
    # On macOS and Windows, .ENV is the same file as .env.
    parts = [part.casefold() for part in path.parts] or [""]
    if parts[-1] == "environ" and "proc" in parts:  # the kernel's own keys
        return True
    named = bool(_NAME.match(parts[-1])) and not parts[-1].endswith(_TEMPLATES)
    return named or not _FOLDERS.isdisjoint(parts)
