from middleware.layers.base import Block, Layer
from middleware.layers.needs import Gathered
from middleware.layers.scene import Scene
from middleware.text.quoting import line

_NOTE = {
    "en": "References and task details from earlier turns do not apply to this message.",
    "zh": "此前的参考资料和任务细节不适用于这条消息。",
}


class TopicBreak(Layer, frozen=True):
    """A note at a topic switch. Without retrieval or a task there is nothing to disown, and no note."""

    name = "topic"
    place = "turn"
    from_history = False
    headings = {"en": "The user has changed the subject.", "zh": "用户换了话题。"}

    def active(self, gathered: Gathered) -> bool:
        return bool(gathered.collections) or gathered.task is not None

    def render(self, scene: Scene, limit: int) -> Block | None:
        if not scene.gathered.new_topic:
            return None
        language = scene.conversation.language(scene.conversation.current_turn + 1)
        return self.block(scene, self.frame(scene, language), [line(_NOTE[language])])
