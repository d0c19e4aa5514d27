"""A Qt Quick scene on Vulkan with one planted fault. It needs a display: xvfb-run -a python qt_scene.py FAULT FRAMES"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.update(QSG_RHI_BACKEND="vulkan", QT_QPA_PLATFORM="xcb", QML_DISABLE_DISK_CACHE="1")

from PySide6.QtCore import QRectF, Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QGuiApplication,
    QImage,
    QPainter,
    QPen,
    QShader,
    QShaderCode,
    QShaderKey,
    QShaderVersion,
)
from PySide6.QtQml import QQmlApplicationEngine, qmlRegisterType
from PySide6.QtQuick import QQuickPaintedItem

SCENES = {
    # 1024 x 1024 x 4 bytes are painted on the CPU and uploaded for each frame.
    "painted": """
        Dial { id: dial; width: 1024; height: 1024 }
        onStepChanged: dial.update()
    """,
    # Six items are drawn to textures of their own, and again whenever their content changes.
    "layers": """
        Repeater {
            model: 6
            Item {
                width: 800; height: 800; layer.enabled: true
                Rectangle { anchors.fill: parent; color: "gold"; opacity: 0.3; rotation: window.step + index }
            }
        }
    """,
    # The same picture without layers.
    "plain": """
        Repeater {
            model: 6
            Rectangle { width: 800; height: 800; color: "gold"; opacity: 0.3; rotation: window.step + index }
        }
    """,
    # JavaScript holds up the GUI thread.
    "script": """
        Rectangle { width: 50; height: 50; rotation: window.step }
        onStepChanged: { for (const until = Date.now() + 40; Date.now() < until;) {} }
    """,
    # Each clip ends a batch.
    "clips": """
        Repeater {
            model: 300
            Item {
                x: index % 20 * 10; y: index / 20 * 8; width: 8; height: 6; clip: true
                Rectangle { width: 9; height: 9; color: window.step % 2 ? "gold" : "red" }
            }
        }
    """,
    # One costly effect among text, an image and rectangles.
    "effect": """
        Rectangle { width: 150; height: 100; color: "gold"; opacity: 0.3; rotation: window.step }
        Image { width: 40; height: 40; source: "file:" + Qt.application.arguments[2] }
        Text { text: "frame " + window.step; color: "white" }
        ShaderEffect { width: 200; height: 120; opacity: 0.5; fragmentShader: "file:" + Qt.application.arguments[1] }
    """,
    "blinking": """
        Component.onCompleted: continuous = false
        Rectangle { width: 20; height: 20; color: window.step % 2 ? "white" : "black" }
    """,
}
WINDOW = """
import QtQuick
import Planted
Window {
    id: window; width: 200; height: 120; visible: true; color: "navy"
    property int step: 0
    property bool continuous: true
    function advance() { if (++step >= %d) Qt.quit() }
    FrameAnimation { running: window.continuous; onTriggered: window.advance() }
    Timer { running: !window.continuous; interval: 400; repeat: true; onTriggered: window.advance() }
    %s
}
"""
EFFECT = """#version 440
layout(location = 0) in vec2 qt_TexCoord0;
layout(location = 0) out vec4 colour;
void main() {
    vec2 at = qt_TexCoord0;
    for (int i = 0; i < 400; ++i) at = sin(3.1 * at.yx + at);
    colour = vec4(0.25 * at + 0.25, 0, 0.5);
}
"""


def files_of_the_effect(folder):
    """Qt's own tool for .qsb files is not among PySide's essentials."""
    source, code, packed, picture = (Path(folder, name) for name in ("e.frag", "e.spv", "e.qsb", "e.png"))
    source.write_text(EFFECT)
    subprocess.run(["glslangValidator", "-V", "--quiet", source, "-o", code], check=True)
    shader = QShader()
    shader.setStage(QShader.Stage.FragmentStage)
    shader.setShader(
        QShaderKey(QShader.Source.SpirvShader, QShaderVersion(100)), QShaderCode(code.read_bytes(), b"main")
    )
    packed.write_bytes(shader.serialized().data())
    image = QImage(8, 8, QImage.Format.Format_ARGB32)
    image.fill(QColor(255, 0, 0, 128))
    image.save(str(picture))
    return [str(packed), str(picture)]


class Dial(QQuickPaintedItem):
    def paint(self, painter):
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(255, 200, 0, 90), 40, Qt.PenStyle.DashLine))
        for inset in range(0, 400, 20):
            painter.drawEllipse(QRectF(inset, inset, 1024 - 2 * inset, 1024 - 2 * inset))


scratch = tempfile.TemporaryDirectory()
application = QGuiApplication(["scene", *(files_of_the_effect(scratch.name) if sys.argv[1] == "effect" else ())])
qmlRegisterType(Dial, "Planted", 1, 0, "Dial")
engine = QQmlApplicationEngine()
engine.loadData((WINDOW % (int(sys.argv[2]), SCENES[sys.argv[1]])).encode(), QUrl("scene.qml"))
status = application.exec() if engine.rootObjects() else 1
del engine
sys.exit(status)
