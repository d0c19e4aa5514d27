"""Replays a capture with RenderDoc's own module, under the system's Python, and prints what it holds as JSON."""

import json
import sys

import renderdoc


def flattened(actions):
    for action in actions:
        yield action
        yield from flattened(action.children)


renderdoc.InitialiseReplay(renderdoc.GlobalEnvironment(), [])
file = renderdoc.OpenCaptureFile()
assert file.OpenFile(sys.argv[1], "", None).OK()
result, replay = file.OpenCapture(renderdoc.ReplayOptions(), None)
assert result.OK(), result.Message()

names = {resource.resourceId: resource.name for resource in replay.GetResources()}
dispatches, regions, marker = [], [], None
for action in flattened(replay.GetRootActions()):
    if action.flags & renderdoc.ActionFlags.PushMarker:
        regions.append(action.customName)
    elif action.flags & renderdoc.ActionFlags.SetMarker:
        marker = action.customName
    elif action.flags & renderdoc.ActionFlags.Dispatch:
        replay.SetFrameEvent(action.eventId, False)
        pipeline = replay.GetPipelineState().GetComputePipelineObject()
        dispatches.append({"name": names[pipeline], "groups": action.dispatchDimension[0], "marker": marker})
calls = [chunk.name for chunk in replay.GetStructuredFile().chunks]
print("\n" + json.dumps({"dispatches": dispatches, "regions": regions, "calls": calls}))
replay.Shutdown()
file.Shutdown()
renderdoc.ShutdownReplay()
