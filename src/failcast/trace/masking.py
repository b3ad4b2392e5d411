"""Taking tokens and passwords out of what a job wrote."""

import re

_NAME = (
    r"(?:passw(?:or)?d|passphrase|[_-]pass|[_-]pwd|secret|token|credentials?"
    r"|(?:api|access|private|secret|account)[ _-]?key|_key)"
)
# As in `cat: .token: No such file or directory`.
_ERROR = r"(?:permission denied|no such file|is a directory|unbound variable|(?:command )?not (?:found|set))\b"
_VALUE = rf"""(?!{_ERROR})(?:"[^"]*"?|'[^']*'?|[^\s&]+)"""
# The first group of each is kept.
_SECRETS = (
    r"(://[^\s/:@]{0,100}:)\S{1,300}(?=@)",
    r"(://)[\w-]{20,300}(?=@)",
    r"""(?i)(authorization["']?\s?[:=]\s?["']?(?:(?:bearer|basic|token) )?|\bbearer )[^\s"']+""",
    rf"""(?i)((?<!unexpected )(?<!expected ){_NAME}(?:_id)?\\?["']?\s{{0,3}}(?:=>|[:=])\s{{0,3}}){_VALUE}""",
    rf"""(?i)((?<![\w-])--?[\w-]{{0,30}}{_NAME}(?:["'],)?\s+)(?!-){_VALUE}""",
    rf"""(?i)({_NAME} (?:is )?["']?)(?=[^\s"']{{0,40}}\d)[^\s"']{{6,}}""",
    r"(?i)([?&](?:sig|signature|x-amz-signature|x-goog-signature|key|auth|code)=)[^\s&'\"]+",
    r"(\b(?:mysql\w* .{0,200}?-p|sshpass -p ?|login .{0,200}?-p |wandb login "
    r"|curl .{0,200}?(?:-u|--user) [^\s:]+:))\S+",
    r"(\b)(?:hf_[A-Za-z0-9]{16,}|(?:gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|pypi-|AIza|wandb_v1_)[\w-]{16,}"
    r"|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]{8,})",
    r"(hooks\.slack\.com/services/|PRIVATE KEY-----).+",
)


def mask_secrets(text: str) -> str:
    """With `***` for tokens and passwords, as far as a name or a well-known shape gives them away."""
    for pattern in _SECRETS:
        text = re.sub(pattern, r"\1***", text)
    return text
