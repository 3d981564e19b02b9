# A small shop's help pages, what its customers ask, and what they say that needs no passage. Written by a model.
# Each section is [title, text, question...].
en:
  sections:
    - [Refunds, Refunds are paid within 10 business days., "How long do refunds take?", "where is my refund", "I still haven't received my refund", "When do I get my money back?"]
    - [Gift cards, Gift cards cannot be refunded. They are valid for two years., "Can I get a refund on a gift card?", "do gift cards expire", "How long is a voucher good for?"]
    - [Hours, We are open every day from 9 to 5., "What are your hours?", "When are you open?", "are you open on sunday", "What time do you close?"]
    - [Shipping, "Standard shipping is free over 50 euros and takes three to five days. We deliver to 12 countries in Europe.", "How much is shipping?", "Do you ship to Norway?", "Hi there, hope you're well! Do you deliver to Spain?", "shipping cost"]
    - [Returns, "You can return an unused item within 30 days. Print the label from your account.", "Can I return something I bought last week?", "I want to return my order", "what's your return policy", "How do I send it back?"]
    - [Warranty, The warranty covers broken motors and heating elements for two years., "Is a broken motor covered?", "how long is the warranty", "My blender's motor is broken."]
    - [Payment, "We take Visa, Mastercard, PayPal and bank transfer. Your card is charged when the order leaves our warehouse.", "Can I pay with PayPal?", "When will my card be charged?", "Which payment methods do you accept?"]
    - [Passwords, "To reset your password, choose Forgot password on the sign-in page. The link works for one hour.", "I forgot my password", "How do I reset my password?", "can't sign in"]
    - [Changing an order, "You can change or cancel an order until it is packed. Call us or use the Orders page.", "Can I cancel my order?", "I need to change my order please", "Is it too late to cancel?"]
    - [Descaling the kettle, "Fill the kettle with water and vinegar once a month, boil it, and rinse it well.", "How do I descale the kettle?", "How often should I clean my kettle?", "Can I use vinegar?"]
    - [Contact, "Write to help@shop.example or call 555 0100. Our team is happy to help, and answers within a day.", "How can I contact you?", "what number can I call", "Good morning, how do I contact your team?"]
    - [Student discount, Students get 10% off with a valid student card., "Is there a student discount?", "any discounts?", "I'm a student, do I get anything off?"]
  greetings: ["Have a nice day!", "Have a great weekend", "Good morning!", "hey there", "How's it going?", "How is your day going?",
    "Thanks for your help!", "Thank you so much, you've been very helpful", "Nice to meet you", "See you next time", "Take care",
    "lol", "That's all for today", "You too!", "Happy new year!", "What a lovely day", "I'm fine, and you?", "No worries",
    "Sounds good to me", "Hope you are doing well", "Talk to you later", "Have a good one", "What's up?", "Long time no see",
    "You're the best", "Sorry, one moment", "Are you there?", "It's been a long day", "Good night, sleep well", "Who are you?",
    "I appreciate your time", "Never mind", "Enjoy the rest of your day", "Awesome, that works", "Hello, anybody home?",
    "Best wishes to the team", "How are you doing today?", "Merry Christmas", "I'm so happy right now", "ok will do"]
zh:
  sections:
    - [退款, 退款会在十个工作日内原路退回。, "退款需要多长时间？", "我的退款怎么还没到", "钱什么时候能退回来？"]
    - [礼品卡, 礼品卡不能退款，有效期为两年。, "礼品卡可以退吗？", "礼品卡会过期吗"]
    - [营业时间, 我们每天早上九点到下午五点营业。, "你们几点营业？", "周末营业吗", "营业时间"]
    - [运费, 订单满九十九元包邮，一般三到五天送达。, "运费多少钱？", "你好，请问多少钱包邮？", "几天能送到？"]
    - [退货, 未使用的商品可在三十天内退货，请在账户里打印退货单。, "我想退货", "买了一周还能退货吗？", "怎么退货"]
    - [保修, 电机和加热元件保修两年。, "电机坏了保修吗？", "保修多久"]
    - [付款方式, 支持微信、支付宝和银行卡付款。, "可以用支付宝吗？", "有哪些付款方式"]
    - [密码, 忘记密码时，请在登录页面点击“找回密码”。, "我忘记密码了", "登录不上怎么办？"]
    - [发票, 电子发票会在发货后发送到您的邮箱。, "能开发票吗？", "发票在哪里"]
    - [联系我们, 请拨打客服电话，我们很高兴为您提供帮助，一天内回复。, "客服电话是多少？", "怎么联系你们"]
  greetings: ["祝你今天愉快！", "周末愉快", "早上好呀", "最近怎么样？", "谢谢你的帮助", "很高兴认识你", "下次再聊", "哈哈哈", "今天天气真好",
    "新年快乐！", "没事了", "你吃饭了吗？", "好久不见", "你真棒", "稍等一下", "有人吗？", "今天好累啊", "你是谁？", "麻烦你了", "那就这样吧",
    "祝你工作顺利", "我先走了", "不好意思打扰了", "明天见", "太感谢了，帮了大忙", "你今天过得怎么样？", "没关系", "好的我知道了，谢谢", "保重", "我很开心"]
