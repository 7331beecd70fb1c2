from bot.core.lesson import Lesson  # MOVED


class Entry:  # MOVED
    @staticmethod
    def lesson(lesson: Lesson) -> Lesson:
        return lesson
