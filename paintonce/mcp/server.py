"""The protocol's side: listing the tools, checking their arguments, and answering in time."""

import asyncio
from typing import Any

import msgspec
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from paintonce import AsyncClient, BadInput, DaemonUnavailable, Money, NotFound, PaintonceError, __version__
from paintonce.ipc.apps import OWN_CLIENTS
from paintonce.mcp import arguments
from paintonce.mcp.answers import refusal
from paintonce.mcp.folder import Folder
from paintonce.mcp.tools import Tools

# Hosts give up on a tool that takes much longer, and their agents then try something else.
ANSWER_SECONDS = 19
_TOOLS: dict[str, type[msgspec.Struct]] = {
    "paint": arguments.Paint,
    "wait": arguments.Wait,
    "list": arguments.List,
    "cancel": arguments.Cancel,
    "models": arguments.Models,
    "estimate": arguments.Estimate,
}


def serve(budget: list[str], folder: str | None, name: str) -> None:
    """Serve until stdin closes. `budget` is a daily cap that all servers called `name` share."""
    if len({Money.parse(amount).currency for amount in budget}) < len(budget):
        raise BadInput("--budget names one currency twice.", "Give one amount per currency.")
    if name in ("", *OWN_CLIENTS):
        raise BadInput(f"The name {name!r} is not free for a server.", "Choose another --name.")

    async def run() -> None:
        async with AsyncClient(name=name) as client:
            server = make_server(client, budget, folder)
            async with stdio_server() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(run())


def make_server(client: AsyncClient, budget: list[str], path: str | None) -> Server[Any]:
    folder = Folder(path, client.paths)
    tools = Tools(client, budget, folder)

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_declaration(name) for name in _TOOLS])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return await _call(tools, params.name, params.arguments or {})
        except PaintonceError as error:
            # The request may have reached the daemon before it went quiet.
            if isinstance(error, DaemonUnavailable) and params.name in ("paint", "wait", "cancel"):
                error.billed = "maybe"
            return refusal(error)

    spending = f"up to {' and '.join(budget)} a day" if budget else "nothing, so only free models serve"
    return Server(
        "paintonce",
        version=__version__,
        instructions=f"Makes pictures. Paths start from {folder.root} and stay inside it. You may spend {spending}.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _call(tools: Tools, name: str, given: dict[str, Any]) -> types.CallToolResult:
    if name not in _TOOLS:
        raise NotFound.among(name, _TOOLS, "tool")
    try:
        # Not strict, because models often write a number as a string.
        call = msgspec.convert(given, _TOOLS[name], strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(_TOOLS[name].__struct_fields__)
        raise BadInput(f"{error}.", f"Correct the call. {name} takes: {known}.") from None
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            result: types.CallToolResult = await getattr(tools, name)(call)
    except TimeoutError:
        raise DaemonUnavailable("The daemon has not answered yet; it may still be starting.") from None
    return result


def _declaration(name: str) -> types.Tool:
    # Some hosts do not follow references, so the schema is given flat.
    _, definitions = msgspec.json.schema_components([_TOOLS[name]])
    schema = definitions[_TOOLS[name].__name__]
    del schema["title"]
    return types.Tool(
        name=name,
        description=" ".join(schema.pop("description").split()),
        input_schema=schema,
        annotations=types.ToolAnnotations(
            read_only_hint=name not in ("paint", "cancel"), idempotent_hint=True
        ),
    )
