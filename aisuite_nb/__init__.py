"""LLM agents inside Jupyter: `%load_ext aisuite_nb`, or `import aisuite_nb as ai`.

Each name is imported when it is first used, so that importing the package costs nothing.
"""

import functools
from importlib import import_module
from typing import TYPE_CHECKING, Any

# The one list of public names. Type checkers and editors read it, and so does `_public`.
if TYPE_CHECKING:
    # isort: off
    from . import (
        errors as errors,
        events as events,
        mcp as mcp,
        mock as mock,
        scorers as scorers,
        toolkits as toolkits,
        tracing as tracing,
    )
    from .agents.agent import (
        Agent as Agent,
        ContextConfig as ContextConfig,
        ModelConfig as ModelConfig,
    )
    from .agents.budget import Budget as Budget
    from .agents.middleware import MiddlewareBase as MiddlewareBase
    from .agents.result import RunResult as RunResult
    from .agents.thread import Thread as Thread
    from .batch import amap_prompt as amap_prompt, map_prompt as map_prompt
    from .client import Client as Client
    from .framework.message import Message as Message
    from .privacy.env_file import load_env as load_env
    from .privacy.limits import Privacy as Privacy
    from .core.plugins import register_store as register_store, register_toolkit as register_toolkit
    from .core.state import RunState as RunState, RunStep as RunStep
    from .core.usage import Usage as Usage
    from .data.attachments import attach as attach
    from .data.describe import register_describer as register_describer
    from .errors import (
        AisuiteError as AisuiteError,
        ProviderError as ProviderError,
        StateConflictError as StateConflictError,
        StateNotFoundError as StateNotFoundError,
        ThreadAlreadyExistsError as ThreadAlreadyExistsError,
    )
    from .events import (
        EventType as EventType,
        PermissionBehavior as PermissionBehavior,
        PermissionRule as PermissionRule,
    )
    from .mcp import MCPClient as MCPClient
    from .notebook.study.evaluate import evaluate as evaluate
    from .notebook.study.study import Study as Study
    from .permissions.engine import (
        PermissionDecision as PermissionDecision,
        PermissionEngine as PermissionEngine,
        PermissionMode as PermissionMode,
    )
    from .permissions.policies import (
        AllowAllToolPolicy as AllowAllToolPolicy,
        AllowToolsPolicy as AllowToolsPolicy,
        DenyAllToolPolicy as DenyAllToolPolicy,
        RequireApprovalPolicy as RequireApprovalPolicy,
        ToolPolicyContext as ToolPolicyContext,
        ToolPolicyDecision as ToolPolicyDecision,
    )
    from .pipeline import GoalPipeline as GoalPipeline
    from .providers import register_provider as register_provider
    from .providers.capabilities import set_capabilities as set_capabilities
    from .providers.prices import set_price as set_price
    from .replay import Replay as Replay
    from .runner import Runner as Runner, agent_tool as agent_tool
    from .server import create_app as create_app
    from .stores import (
        Artifact as Artifact,
        ArtifactRef as ArtifactRef,
        ArtifactStore as ArtifactStore,
        CompactionRecord as CompactionRecord,
        FileArtifactStore as FileArtifactStore,
        FileStateStore as FileStateStore,
        InMemoryArtifactStore as InMemoryArtifactStore,
        InMemoryStateStore as InMemoryStateStore,
        PostgresStateStore as PostgresStateStore,
        StateStore as StateStore,
        StoredRunState as StoredRunState,
    )
    from .toolkits import LocalWorkspace as LocalWorkspace
    from .tools.context import Media as Media, ToolError as ToolError, current_call as current_call
    from .tools.tool import (
        Access as Access,
        Tool as Tool,
        ToolMetadata as ToolMetadata,
        tool as tool,
    )
    from .utils.tools import Tools as Tools

__version__ = "0.1.0"


@functools.cache
def _public() -> dict[str, str | None]:
    """Each public name's module, or None if it is a module itself."""
    import ast

    loader: Any = __spec__.loader
    nodes = ast.walk(ast.parse(loader.get_source(__name__)))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    return {name.name: node.module for node in imports for name in node.names if name.asname}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_public())
    if module := _public().get(name):
        globals()[name] = getattr(import_module(f".{module}", __name__), name)
        return globals()[name]
    if name in _public() or name in (
        "agents",
        "framework",
        "notebook",
        "provider",
        "providers",
        "stores",
        "utils",
    ):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_public())


def load_ipython_extension(shell: Any) -> None:
    from . import notebook

    notebook.load_ipython_extension(shell)


def unload_ipython_extension(shell: Any) -> None:
    from . import notebook

    notebook.unload_ipython_extension(shell)
